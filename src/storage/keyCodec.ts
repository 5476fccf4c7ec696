// Encodes the filter keys that the change feed, scans and the filter share. PostgreSQL's trigger
// function is defined in a migration, and the key source contract tests hold it to this encoding.

/** No key starts with white space, so neither kinds nor namespaces can collide. */
const prefixes = { key: "", skeleton: " " };

export type FilterKeyKind = keyof typeof prefixes;

/** The feed adds this entry when a pending row is written. It never enters the filter. */
export const pendingMarker = "\tpending";
/** Replaces `pendingMarker` if only skeletons are missing, which matters only to refuse look-alikes. */
export const pendingSkeletonMarker = "\tpending skeleton";

/** The length makes the encoding injective: no other namespace and key have the same result. */
export function getNamespacePrefix(namespace: string): string {
  return namespace === "" ? "" : `\n${Buffer.byteLength(namespace)}:${namespace}`;
}

export function encodeFilterKey(kind: FilterKeyKind, value: string, namespace = ""): string {
  return prefixes[kind] + getNamespacePrefix(namespace) + value;
}

export function encodeFilterKeys(
  kind: FilterKeyKind,
  values: string[],
  namespace: string,
): string[] {
  const prefix = encodeFilterKey(kind, "", namespace);
  return prefix === "" ? values : values.map((value) => prefix + value);
}

const addKindPrefix = (kind: FilterKeyKind, sql: string) =>
  prefixes[kind] ? `'${prefixes[kind]}' || ${sql}` : sql;

/** `encodeFilterKey` for SQLite, over a claims row that `row` may qualify. NULL if its column is. */
export function getSqliteFilterKeySql(kind: FilterKeyKind, row?: string): string {
  const [column, namespace] = [kind, "namespace"].map((name) => (row ? `${row}.${name}` : name));
  return addKindPrefix(
    kind,
    `CASE ${namespace} WHEN '' THEN ${column}
      ELSE char(10) || length(CAST(${namespace} AS BLOB)) || ':' || ${namespace} || ${column} END`,
  );
}

/** `encodeFilterKey` for PostgreSQL, over a claims row. NULL if its column is. */
export function getPostgresFilterKeySql(kind: FilterKeyKind): string {
  return addKindPrefix(kind, `dibs.to_filter_key(namespace, ${kind})`);
}
