import { SetupError } from "../errors.ts";
import type { StoredUser } from "../storage/claimRepository.ts";
import type { Store } from "../storage/store.ts";
import { baseFields, userFields, type UserRecord } from "./userRecord.ts";
import { type OutputFormat, createRecordWriter } from "./formats/writeRecords.ts";

const pageSize = 2_000;

function toRecord({ username, externalId, createdAt, id, namespace }: StoredUser): UserRecord {
  return {
    username,
    externalId,
    createdAt: new Date(createdAt).toISOString(),
    dibsId: `${id}`,
    namespace: namespace || undefined,
  };
}

/** Import reads every line ending as a line feed, which would move the user to another namespace. */
function assertCsvNamespaces(users: StoredUser[]): void {
  const user = users.find(({ namespace }) => namespace.includes("\r"));
  if (!user) return;
  throw new SetupError(
    `The namespace ${JSON.stringify(user.namespace)} contains a carriage return, which a CSV ` +
      "export cannot preserve. Use --format jsonl.",
  );
}

/** The users of `namespace`, or of all, in order of id, a page of text at a time. The next page is prefetched. */
export async function* exportUsers(
  store: Store,
  format: OutputFormat,
  namespace?: string,
): AsyncGenerator<string> {
  // The header is written first, so a first namespace that appears during the export is omitted.
  if (namespace === undefined && !(await store.claims.hasNamespaces())) namespace = "";
  const writer = createRecordWriter(format, namespace === "" ? baseFields : userFields);
  let users = await store.claims.listUsers(0, pageSize, namespace);
  yield writer.header;
  while (users.length > 0) {
    const nextPage = store.claims.listUsers(users.at(-1)!.id, pageSize, namespace);
    // The consumer may stop before this page is awaited.
    nextPage.catch(() => {});
    if (format === "csv") assertCsvNamespaces(users);
    yield writer.serializeRecords(users.map(toRecord));
    users = await nextPage;
  }
}
