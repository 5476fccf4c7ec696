import { sizeSetting } from "../replica/sizing.ts";
import type { Claim } from "../storage/claim.ts";
import { iteratePolicies, type StoredPolicy } from "../storage/policyRepository.ts";
import type { Store } from "../storage/store.ts";
import { type DumpRecord, dumpVersion } from "./formats/dumpFormat.ts";
import { exportUsers } from "./exportUsers.ts";

const pageSize = 2_000;
/** Keeps a line below the length that import accepts. */
const entriesPerRecord = 1_000;

const serializeRecord = (record: DumpRecord) => `${JSON.stringify(record)}\n`;
const formatTime = (time: number | null) => (time === null ? null : new Date(time).toISOString());

function serializeClaim({ key: _key, skeleton: _skeleton, ...claim }: Claim): string {
  return serializeRecord({
    dibsRecord: "claim",
    claim: {
      ...claim,
      namespace: claim.namespace || undefined,
      createdAt: new Date(claim.createdAt).toISOString(),
      heldUntil: formatTime(claim.heldUntil),
      coolingUntil: formatTime(claim.coolingUntil),
    },
  });
}

function* serializePolicy({ reserved, ...overrides }: StoredPolicy): Generator<string> {
  const entries = reserved === "" ? [] : reserved.split("\n");
  do {
    const policy = { ...overrides, reserved: entries.splice(0, entriesPerRecord) };
    yield serializeRecord({ dibsRecord: "policy", policy, hasMore: entries.length > 0 });
  } while (entries.length > 0);
}

/** Everything needed to move the database, in the format of dumpFormat.ts. */
export async function* exportDump(store: Store): AsyncGenerator<string> {
  const lastId = await store.claims.readIdSequence();
  yield serializeRecord({ dibsRecord: "header", version: dumpVersion, lastId });
  // The other settings describe this database or its running instances.
  const value = (await store.settings.read()).values[sizeSetting];
  if (value !== undefined)
    yield serializeRecord({ dibsRecord: "setting", name: sizeSetting, value });

  for await (const page of iteratePolicies(store.policies)) {
    for (const policy of page) yield* serializePolicy(policy);
  }

  yield* exportUsers(store, "jsonl");

  let ids = await store.claims.listTemporaryIds(0, pageSize);
  while (ids.length > 0) {
    const { claims, now } = await store.claims.findClaims({ id: ids });
    yield claims
      .filter(({ heldUntil, coolingUntil }) => Math.max(heldUntil ?? 0, coolingUntil ?? 0) > now)
      .sort((a, b) => a.id - b.id)
      .map(serializeClaim)
      .join("");
    ids = await store.claims.listTemporaryIds(ids.at(-1)!, pageSize);
  }
  yield serializeRecord({ dibsRecord: "end" });
}
