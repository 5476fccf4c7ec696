import type Sqlite from "better-sqlite3";
import { nonAsciiKeyRanges } from "../../policy/normalization.ts";
import {
  claimColumns,
  claimColumnsSql,
  type ClaimRow,
  isNamespacedField,
  toClaim,
  type UniqueField,
  uniqueFields,
} from "../claim.ts";
import type { ClaimQueryResult, ClaimSelector, PendingQuery } from "../claimRepository.ts";
import { getSqliteFilterKeySql } from "../keyCodec.ts";
import type { ClaimedKeys } from "../keySource.ts";
import { nonAsciiSql } from "./computedColumns.ts";

const pendingNonAsciiSql = `claims INDEXED BY claims_pending_key_idx WHERE pending AND ${nonAsciiSql}`;
const pendingAsciiSql = `claims INDEXED BY claims_pending_ascii_idx
  WHERE pending AND length(username) = length(CAST(username AS BLOB))`;

/** Joins a JSON array of values in the default namespace, or of [value, namespace] pairs. */
function getJoinSql(field: UniqueField, hasNamespaces: boolean): string {
  const joinSql = `CROSS JOIN claims ON ${claimColumns[field]} = value`;
  if (!isNamespacedField(field)) return `(SELECT value FROM json_each(?)) ${joinSql}`;
  const inputSql = hasNamespaces
    ? "value ->> 0 AS value, value ->> 1 AS input_namespace FROM jsonb_each(?)"
    : "value, '' AS input_namespace FROM json_each(?)";
  return `(SELECT ${inputSql}) ${joinSql} AND namespace = input_namespace`;
}

function serializeValues(values: unknown[], namespaces: string[] | undefined): string {
  return JSON.stringify(
    namespaces?.map((namespace, index) => [values[index], namespace]) ?? values,
  );
}

export function prepareKeyLookup(connection: Sqlite.Database) {
  // Without INDEXED BY, the planner would read each row to test whether it is temporary.
  const prepareLookup = (hasNamespaces: boolean, filterKeySql: string) =>
    connection
      .prepare<[string], [string, string, number]>(
        `SELECT json_group_array(${filterKeySql}), json_group_array(${filterKeySql}) FILTER (WHERE EXISTS (
           SELECT 1 FROM claims INDEXED BY claims_temporary_key_idx
           WHERE key = value AND namespace = input_namespace
             AND (held_until IS NOT NULL OR cooling_until IS NOT NULL))),
           EXISTS (SELECT 1 FROM ${pendingNonAsciiSql})
         FROM ${getJoinSql("key", hasNamespaces)}`,
      )
      .raw();
  const defaultLookup = prepareLookup(false, "value");
  const namespacedLookup = prepareLookup(true, getSqliteFilterKeySql("key"));
  return (keys: string[], namespaces?: string[]): ClaimedKeys => {
    const statement = namespaces ? namespacedLookup : defaultLookup;
    const [all, temporary, hasPendingKeys] = statement.get(serializeValues(keys, namespaces))!;
    const claimed: ClaimedKeys = { all: JSON.parse(all), temporary: JSON.parse(temporary) };
    if (hasPendingKeys) claimed.hasPendingKeys = true;
    return claimed;
  };
}

export function prepareClaimLookup(connection: Sqlite.Database) {
  const statements = new Map<string, Sqlite.Statement<unknown[], ClaimRow>>();
  const prepareUnion = (sources: string[], suffix = "") => {
    const selects = sources.map((source) => `SELECT ${claimColumnsSql} FROM ${source}`);
    return connection.prepare<unknown[], ClaimRow>(selects.join(" UNION ALL ") + suffix).raw();
  };
  // With a bare parameter as its limit, SQLite would prepare the statement again on every call.
  const preparePending = (...sources: string[]) => prepareUnion(sources, " LIMIT ? + 0");
  const selectPending = {
    asciiKeys: preparePending(
      `${pendingNonAsciiSql} AND username NOT GLOB '*[${nonAsciiKeyRanges}]*'`,
    ),
    keys: preparePending(pendingNonAsciiSql),
    skeletons: preparePending(pendingNonAsciiSql, pendingAsciiSql),
  };

  function selectClaims(selector: ClaimSelector): ClaimRow[] {
    const fields = uniqueFields.filter((field) => selector[field]?.length);
    if (fields.length === 0) return [];
    const { namespaces } = selector;
    const hasNamespaces = namespaces !== undefined;
    return statements
      .getOrInsertComputed(`${fields.join()} ${hasNamespaces}`, () =>
        prepareUnion(fields.map((field) => getJoinSql(field, hasNamespaces))),
      )
      .all(
        fields.map((field) =>
          serializeValues(
            selector[field]!,
            isNamespacedField(field) ? namespaces?.[field] : undefined,
          ),
        ),
      );
  }

  return (selector: ClaimSelector, query?: PendingQuery): ClaimQueryResult => {
    // Pending rows first, so that a row recomputed between the queries is in at least one result.
    const pending = query ? selectPending[query.scope].all(query.limit).map(toClaim) : [];
    const claims = selectClaims(selector).map(toClaim);
    return { claims, ...(pending.length > 0 && { pending }), now: Date.now() };
  };
}
