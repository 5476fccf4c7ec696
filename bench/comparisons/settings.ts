export const host = "127.0.0.1";
export const port = Number(process.env.DIBS_PORT);
export const databaseUrl = process.env.DIBS_DATABASE_URL!;
export const sqlitePath = databaseUrl.match(/^file:(.*)/)?.[1];

/** The same durability and cache size as Dibs. */
export const sqlitePragmas = [
  "PRAGMA journal_mode = WAL",
  "PRAGMA synchronous = FULL",
  "PRAGMA wal_autocheckpoint = 10000",
  "PRAGMA cache_size = -262144",
];
