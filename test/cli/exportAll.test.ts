import { describe, expect, test } from "@jest/globals";
import {
  describeEachDatabase,
  describePostgres,
  createPostgresDatabase,
  createSqliteDatabase,
} from "../harness/databases.ts";
import { openDibs, waitUntilFilterActive, getRefusalCode } from "../harness/library.ts";
import { runDibs } from "../harness/service.ts";

const runCommand = (database, args, input) =>
  runDibs(args, { DIBS_DATABASE_URL: database.url }, { input });

/** Exports a database with a user, a hold, a cooldown, a chosen filter size and a deleted last id. */
async function exportSource(database) {
  const dibs = await openDibs(database, { cooldownSeconds: 3_600 });
  const { user } = await dibs.registerUser({ username: "finch", externalId: "account-1" });
  await dibs.renameUser({ id: user.id, newUsername: "robin" });
  const { hold } = await dibs.holdUsername({ username: "Wren", seconds: 3_600 });
  await waitUntilFilterActive(dibs);
  await dibs.reconfigureFilter({ counters: 4_096, hashes: 3 });
  const deletedId = 500;
  await runCommand(database, ["import", "-"], `username,dibsId\ndeleted,${deletedId}\n`);
  await database.sql(`DELETE FROM claims WHERE id = ${deletedId}`);
  const { stdout: dump, stderr } = await runCommand(database, ["export", "--all"]);
  expect(stderr).toBe("");
  return { dump, user, hold, deletedId };
}

function declareMoveTests(createSource, createTarget) {
  // Only text and ids outlive a test, so one export serves them all.
  let exported;
  const getExport = async () => (exported ??= await exportSource(await createSource()));

  async function restoreTarget() {
    const { dump } = await getExport();
    const database = await createTarget();
    expect(await runCommand(database, ["import", "-"], dump)).toEqual({
      status: 0,
      stdout:
        "1 imported (0 off policy), 0 existing, 0 rejected, 2 holds and cooldowns restored.\n",
      stderr: "",
    });
    return database;
  }
  const openTarget = async () => openDibs(await restoreTarget(), { cooldownSeconds: 3_600 });

  test("the target exports the same text", async () => {
    const { stdout } = await runCommand(await restoreTarget(), ["export", "--all"]);
    expect(stdout).toBe(exported.dump);
  });

  test("a deleted id is not reused", async () => {
    const dibs = await openTarget();
    const { user } = await dibs.registerUser({ username: "later" });
    expect(Number(user.id)).toBeGreaterThan(exported.deletedId);
  });

  test("a held name registers only with its token", async () => {
    const dibs = await openTarget();
    expect(await getRefusalCode(dibs, "wren")).toBe("HELD");
    const result = await dibs.registerUser({ username: "Wren", holdToken: exported.hold.token });
    expect(result.created).toBe(true);
  });

  test("a name in cooldown is available only to its previous owner", async () => {
    const dibs = await openTarget();
    expect(await getRefusalCode(dibs, "finch")).toBe("COOLING_DOWN");
    const { user } = await dibs.renameUser({ id: exported.user.id, newUsername: "finch" });
    expect(user.username).toBe("finch");
  });

  test("the chosen filter size is preserved", async () => {
    expect(await waitUntilFilterActive(await openTarget())).toMatchObject({
      counters: 4_096,
      hashes: 3,
    });
  });

  test("a second import changes nothing", async () => {
    const result = await runCommand(
      await restoreTarget(),
      ["import", "-", "--json"],
      exported.dump,
    );
    expect(JSON.parse(result.stdout)).toMatchObject({ existing: 1, rejected: 0, restored: 0 });
  });
}

describePostgres("export --all from SQLite to PostgreSQL", () =>
  declareMoveTests(createSqliteDatabase, createPostgresDatabase),
);
describePostgres("export --all from PostgreSQL to SQLite", () =>
  declareMoveTests(createPostgresDatabase, createSqliteDatabase),
);

describe("importing export --all", () => {
  let dump;
  const getDump = async () => (dump ??= (await exportSource(await createSqliteDatabase())).dump);

  test("a dry run reports the counts and stores nothing", async () => {
    const database = await createSqliteDatabase();
    await runCommand(database, ["import", "-"], "");
    const args = ["import", "-", "--dry-run", "--json"];
    const { stdout } = await runCommand(database, args, await getDump());
    expect(JSON.parse(stdout)).toMatchObject({ imported: 1, restored: 2 });
    expect((await runCommand(database, ["export", "--all"])).stdout).toBe(
      '{"dibsRecord":"header","version":1,"lastId":0}\n{"dibsRecord":"end"}\n',
    );
  });

  test("a hold on a name that the target has is rejected", async () => {
    const database = await createSqliteDatabase();
    await runCommand(database, ["import", "-"], "username,dibsId\nwren,900\n");
    expect(await runCommand(database, ["import", "-"], await getDump())).toMatchObject({
      status: 3,
      stderr: expect.stringMatching(/^line \d+: .*"Wren": the name is already claimed.\n$/),
    });
  });

  test("a truncated file exits 1", async () => {
    const truncated = (await getDump()).replace(/.*\n$/, "");
    expect(
      await runCommand(await createSqliteDatabase(), ["import", "-"], truncated),
    ).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("truncated"),
    });
  });

  test("a newer format version is refused before any write", async () => {
    const database = await createSqliteDatabase();
    const newer = (await getDump()).replace('"version":1', '"version":999');
    expect(await runCommand(database, ["import", "-"], newer)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("version is 999"),
    });
    expect(await database.sql("SELECT id FROM claims")).toEqual([]);
  });
});

describeEachDatabase("importing claims that share a key", (createDatabase) => {
  const createdAt = "2024-01-02T00:00:00.000Z";
  const createCooldown = (id, username) => ({
    dibsRecord: "claim",
    claim: {
      id,
      username,
      externalId: null,
      createdAt,
      heldUntil: null,
      tokenHash: null,
      coolingUntil: "2300-01-01T00:00:00.000Z",
      ownerId: 9,
      ownerExternalId: null,
    },
  });
  const dump = [
    { dibsRecord: "header", version: 1, lastId: 9 },
    { username: "straße", externalId: null, createdAt, dibsId: "1" },
    createCooldown(2, "STRASSE"),
    createCooldown(3, "yıldız"),
    createCooldown(4, "YILDIZ"),
    { dibsRecord: "end" },
  ]
    .map((record) => `${JSON.stringify(record)}\n`)
    .join("");

  test("preserves the user and every cooldown", async () => {
    const database = await createDatabase();
    expect(await runCommand(database, ["import", "-"], dump)).toMatchObject({ status: 0 });
    expect((await runCommand(database, ["export", "--all"])).stdout).toBe(dump);
  });

  test("a second import changes nothing", async () => {
    const database = await createDatabase();
    await runCommand(database, ["import", "-"], dump);
    const { stdout } = await runCommand(database, ["import", "-", "--json"], dump);
    expect(JSON.parse(stdout)).toMatchObject({ existing: 1, rejected: 0, restored: 0 });
  });
});

test("export --all refuses --format csv", async () => {
  const result = await runCommand(await createSqliteDatabase(), [
    "export",
    "--all",
    "--format=csv",
  ]);
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining("--format jsonl") });
});
