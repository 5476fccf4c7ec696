import { expect, jest, test } from "@jest/globals";
import { prepareFile } from "../../src/storage/sqlite/file.ts";
import { openWriter } from "../../src/storage/sqlite/writer.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";

test("no Prisma query scans the claims table", async () => {
  const database = await createSqliteDatabase();
  await prepareFile(database.path);
  await database.sql(`INSERT INTO claims (username, key, held_until, cooling_until)
    VALUES ('ada', 'ada', NULL, NULL), ('bob', 'bob', 1, NULL), ('cy', 'cy', NULL, 1)`);
  const { writer, connection } = await openWriter(database.path);
  registerCleanup(() => writer.close());

  const prepare = jest.spyOn(connection, "prepare");
  expect(await writer.deleteExpired(2, 500)).toBe(2);
  await writer.listUsers(0, 50);
  await writer.listComputed(0, 50);
  for (const namespace of ["", "acme"]) {
    await writer.findUsers("id", [1, 2], namespace);
    await writer.findUsers("key", ["ada", "bob"], namespace);
    await writer.findUsers("externalId", ["a", "b"], namespace);
  }

  const steps = prepare.mock.calls
    .map(([sql]) => sql)
    .flatMap((sql) =>
      connection.prepare(`EXPLAIN QUERY PLAN ${sql}`).all(...sql.split("?").slice(1).fill("1")),
    )
    .map(({ detail }) => detail)
    .filter((detail) => detail.includes("main.claims"));
  expect(steps.length).toBeGreaterThanOrEqual(9);
  expect(steps.filter((step) => !step.startsWith("SEARCH"))).toEqual([]);
});

test("listing a namespace reads only its own index range", async () => {
  const database = await createSqliteDatabase();
  await prepareFile(database.path);
  const { writer, connection } = await openWriter(database.path);
  registerCleanup(() => writer.close());

  const parametersBySql = new Map();
  const prepare = connection.prepare.bind(connection);
  jest.spyOn(connection, "prepare").mockImplementation((sql) => {
    const statement = prepare(sql);
    const bind = statement.bind.bind(statement);
    statement.bind = (parameters) => (parametersBySql.set(sql, parameters), bind(parameters));
    return statement;
  });
  await writer.listUsers(0, 50, "acme");
  await writer.hasNamespaces();

  const steps = [...parametersBySql].flatMap(([sql, parameters]) =>
    prepare(`EXPLAIN QUERY PLAN ${sql}`).all(parameters),
  );
  expect(steps.map(({ detail }) => detail)).toEqual([
    expect.stringContaining("claims_namespace_idx (namespace=? AND id>?)"),
    expect.stringContaining("claims_namespace_idx"),
  ]);
});
