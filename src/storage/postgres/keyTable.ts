import { getPostgresFilterKeySql } from "../keyCodec.ts";

/** A table behind the key source: dibs.claims, or an attached table. */
export interface KeyTable {
  /** The qualified, quoted name. */
  tableSql: string;
  /** A query for every key in the table, in the form that its triggers write to the feed. */
  selectKeysSql: string;
  /** An aggregate expression that counts those keys. */
  countKeysSql: string;
}

export const claimsTable: KeyTable = {
  tableSql: "dibs.claims",
  selectKeysSql: `SELECT ${getPostgresFilterKeySql("key")} FROM dibs.claims UNION ALL
    SELECT ${getPostgresFilterKeySql("skeleton")} FROM dibs.claims WHERE skeleton IS NOT NULL`,
  countKeysSql: "count(*) + count(skeleton)",
};
