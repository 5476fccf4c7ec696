import type pg from "pg";
import { type Claim, claimFields, comparedFields } from "../claim.ts";
import type {
  InsertedClaim,
  ComputedColumns,
  ChangeSet,
  ClaimSelector,
  NewClaim,
  NewUser,
  PendingScope,
} from "../claimRepository.ts";
import { WriteConflictError, createReadOnlyError, createUnavailableError } from "../errors.ts";
import {
  bulkQueryTimeoutMs,
  queryTimeoutMs,
  bigintAsNumberTypes,
  runInTransaction,
} from "./connections.ts";
import { toFindValues } from "./find.ts";

// These use the driver: through Prisma a registration costs more event-loop time than the rest of
// its request, and the write lock is held across several round trips.

/** A retry cannot resolve the violation of an index that the operator added. */
const builtInUniqueIndexPattern = /^claims_(pkey|(key|skeleton|external_id|token_hash)_key)$/;

/** Distinguishes row errors from database errors, as `ClaimRepository` requires. */
function throwWriteError(error: { code?: string; constraint?: string }): never {
  const sqlState = error.code ?? "";
  if (sqlState === "DB001") throw createReadOnlyError();
  // A unique index, a row to remove that has changed, or a deadlock with direct SQL.
  const isDuplicate =
    sqlState === "23505" && builtInUniqueIndexPattern.test(error.constraint ?? "");
  if (isDuplicate || /^(40001|40P01)$/.test(sqlState)) throw new WriteConflictError();
  // Bad data, a constraint, an oversized value, a locked row, or an operator's trigger.
  throw /^(22...|23...|54000|55P03|P0001)$/.test(sqlState) ? error : createUnavailableError(error);
}

/** One array for each field. NULL replaces the array of a field that no row has. */
function toColumnArrays(
  rows: Partial<Record<keyof NewClaim, unknown>>[],
  fields: readonly (keyof NewClaim)[],
): unknown[] {
  return fields.map((field) =>
    rows.some((row) => (row[field] ?? null) !== null) ? rows.map((row) => row[field]) : null,
  );
}

const insertedFields = [
  ...claimFields.filter((field) => field !== "namespace"),
  "allowedDuplicate",
] as const;

function createWriteCall(lockTimeoutMs: number, remove: Claim[], add: NewClaim[] | NewUser[]) {
  // A NULL array stands for the default namespace, which saves serializing a string for each row.
  const hasNamespaces = add.some((row) => row.namespace);
  const values = [
    lockTimeoutMs,
    ...toColumnArrays(remove, comparedFields),
    ...toColumnArrays(add, insertedFields),
    hasNamespaces ? add.map((row) => row.namespace) : null,
  ];
  return { call: `dibs.write(${values.map((_, index) => `$${index + 1}`).join()})`, values };
}

/**
 * How long a write waits for a row that direct SQL has locked. Other writes queue behind it, and a
 * batch that times out is bisected and retried, so only a single write (up to 3 rows) waits long.
 */
const rowLockTimeoutMs = { single: 500, batch: 50 };

const getRowLockTimeoutMs = (rowCount: number): number =>
  rowCount <= 3 ? rowLockTimeoutMs.single : rowLockTimeoutMs.batch;

export function commit(pool: pg.Pool, { remove, add }: ChangeSet): Promise<InsertedClaim[]> {
  const lockTimeoutMs = getRowLockTimeoutMs(remove.length + add.length);
  const { call, values } = createWriteCall(lockTimeoutMs, remove, add);
  return runInTransaction<InsertedClaim>(pool, queryTimeoutMs, {
    text: `SELECT * FROM ${call} AS added (id, key, "createdAt", namespace)`,
    values,
    types: bigintAsNumberTypes,
  }).catch(throwWriteError);
}

export async function insertIfUnclaimed(
  pool: pg.Pool,
  add: NewClaim[],
  selector: ClaimSelector,
  scope: PendingScope,
): Promise<InsertedClaim[] | undefined> {
  const { call, values } = createWriteCall(getRowLockTimeoutMs(add.length), [], add);
  const findParameters = toFindValues(selector, { scope, limit: 1 }).map(
    (value) => `$${values.push(value)}`,
  );
  // The write takes an argument from the guard's row, so no plan can run it without that row.
  const rows = await runInTransaction<InsertedClaim>(pool, queryTimeoutMs, {
    text: `
      SELECT added.* FROM (
        SELECT $1::INT AS timeout_ms
        WHERE NOT EXISTS (SELECT FROM dibs.find(${findParameters.join()}) WHERE id IS NOT NULL)
        OFFSET 0
      ) AS guard, ${call.replace("$1,", "guard.timeout_ms,")} AS added (id, key, "createdAt", namespace)`,
    values,
    types: bigintAsNumberTypes,
  }).catch(throwWriteError);
  return rows.length > 0 ? rows : undefined;
}

export async function insertUsers(pool: pg.Pool, users: NewUser[]): Promise<void> {
  const { call, values } = createWriteCall(rowLockTimeoutMs.single, [], users);
  await runInTransaction(pool, bulkQueryTimeoutMs, {
    text: `SELECT count(*) FROM ${call}`,
    values,
  }).catch(throwWriteError);
}

export async function addExternalIds(pool: pg.Pool, users: Claim[]): Promise<number> {
  // ANY and num_nonnulls leave the primary key as the only index that the planner can choose.
  const rows = await runInTransaction(pool, bulkQueryTimeoutMs, {
    text: `
      UPDATE dibs.claims SET external_id = input.external_id
      FROM dibs.begin_write($1), unnest($2::BIGINT[], $3::TEXT[], $4::TEXT[], $5::TEXT[])
        AS input (id, username, namespace, external_id)
      WHERE claims.id = ANY ($2) AND claims.id = input.id
        AND claims.username = input.username AND claims.namespace = input.namespace
        AND num_nonnulls(claims.external_id, held_until, cooling_until) = 0
      RETURNING claims.id`,
    values: [
      rowLockTimeoutMs.single,
      ...toColumnArrays(users, ["id", "username", "namespace", "externalId"]),
    ],
  }).catch(throwWriteError);
  return rows.length;
}

export async function updateComputed(pool: pg.Pool, rows: ComputedColumns[]): Promise<number> {
  const result = await runInTransaction<{ count: number }>(pool, bulkQueryTimeoutMs, {
    text: "SELECT dibs.update_computed($1, $2, $3, $4) AS count",
    values: toColumnArrays(rows, ["id", "username", "key", "skeleton"]),
  }).catch(throwWriteError);
  return result[0]!.count;
}
