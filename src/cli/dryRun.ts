import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SetupError } from "../errors.ts";
import type { ImportTarget } from "../registry/importer.ts";
import { computeColumns, getOutdatedVersions } from "../registry/computedColumns.ts";
import type { Claim } from "../storage/claim.ts";
import { createReadOnlyError } from "../storage/errors.ts";
import { databaseExists, type DatabaseOptions, openStore } from "../storage/open.ts";
import { iteratePolicies } from "../storage/policyRepository.ts";
import type { Store } from "../storage/store.ts";
import type { RestoreTarget } from "../transfer/restoreDump.ts";
import { openWritableStore } from "./writableStore.ts";

const maxPendingRows = 10_000;

/** Computes in memory the keys that a real import would first store. */
async function computePendingClaims({ claims, settings }: Store): Promise<Claim[]> {
  const { values } = await settings.read();
  if (values.attached !== undefined) throw createReadOnlyError();
  const { pending = [] } = await claims.findClaims(
    {},
    { scope: "keys", limit: maxPendingRows + 1 },
  );
  if (getOutdatedVersions(values, null).length > 0 || pending.length > maxPendingRows) {
    throw new SetupError(
      "The stored keys must be recomputed, which a dry run does not do. Run dibs serve until it is ready, then retry.",
    );
  }
  return pending.map((claim) => ({ ...claim, ...computeColumns(claim) }));
}

/** Overlays a temporary store, which receives every write, on the target database. */
export async function openDryRun(
  options: DatabaseOptions,
  resources: AsyncDisposableStack,
): Promise<ImportTarget & RestoreTarget & Pick<Store, "policies">> {
  const dataDir = resources.use(mkdtempDisposableSync(join(tmpdir(), "dibs-dry-run-"))).path;
  const tempStore = resources.use(await openWritableStore({ dataDir }));
  if (!(await databaseExists(options))) return tempStore;
  const targetStore = await openStore({ ...options, canMigrate: false });
  resources.defer(() => targetStore.close());
  const pendingClaims = await computePendingClaims(targetStore);
  // New users must not be assigned the id of a stored one, whose copy may be added later.
  await tempStore.claims.advanceIdSequence(await targetStore.claims.readIdSequence());
  for await (const page of iteratePolicies(targetStore.policies)) {
    const { version } = await tempStore.policies.readPolicyState();
    await tempStore.policies.writePolicies(page, version);
  }
  return {
    policies: tempStore.policies,
    claims: {
      async findClaims(selector) {
        const [stored, added] = await Promise.all([
          targetStore.claims.findClaims(selector),
          tempStore.claims.findClaims(selector),
        ]);
        // Of two versions of a user, import reads the last.
        return { claims: stored.claims.concat(pendingClaims, added.claims), now: stored.now };
      },
      insertUsers: (users) => tempStore.claims.insertUsers(users),
      async addExternalIds(users) {
        // The temporary store gets a copy of each user, who may share a key with another.
        const { claims } = await tempStore.claims.findClaims({ id: users.map(({ id }) => id) });
        const add = users.map((user) => ({ ...user, allowedDuplicate: "key" as const }));
        return (await tempStore.claims.commit({ remove: claims, add })).length;
      },
      // Expired claims, which are all that import removes, conflict with no row of the temporary store.
      commit: ({ add }) => tempStore.claims.commit({ remove: [], add }),
      advanceIdSequence: (lastId) => tempStore.claims.advanceIdSequence(lastId),
    },
    settings: { ...tempStore.settings, read: () => targetStore.settings.read() },
  };
}
