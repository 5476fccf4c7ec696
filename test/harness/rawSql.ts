/** Inserts `prefix0`, `prefix1`, … in one statement that is valid on both databases. */
export function insertNumberedNames(database, prefix, count) {
  return database.sql(`
    WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < ${count})
    INSERT INTO claims (username, key) SELECT '${prefix}' || n, '${prefix}' || n FROM numbers`);
}

export function insertName(database, username) {
  return database.sql(
    `INSERT INTO claims (username, key) VALUES ('${username}', '${username.toLowerCase()}')`,
  );
}

export async function countRows(database, table) {
  const [{ count }] = await database.sql(`SELECT count(*) AS count FROM ${table}`);
  return Number(count);
}
