import { execFileSync, spawnSync } from "node:child_process";
import {
  copyFileSync,
  cpSync,
  existsSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import Sqlite from "better-sqlite3";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { describeIfAvailable } from "../harness/prerequisites.ts";
import { insertName, insertNumberedNames } from "../harness/rawSql.ts";
import { generateNames } from "../harness/random.ts";
import { getAvailableNames, runDibs, serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

const isInstalled = (program) => !spawnSync(program, ["--version"]).error;

function startService(database, options) {
  return serveDibs({ DIBS_DATA_DIR: dirname(database.path) }, options);
}

/** Returns "created", a refusal's code or an error's code. */
async function registerUser(service, name) {
  const { data, errors } = await service.graphql(
    "mutation ($name: String!) { registerUser(username: $name) { refusal { code } } }",
    { name },
  );
  return errors?.[0].extensions.code ?? data.registerUser.refusal?.code ?? "created";
}

/** Checks the names immediately, and again once the filter is active. */
async function expectAvailability(service, available, taken) {
  expect(await getAvailableNames(service, [...taken, ...available])).toEqual(available);
  await waitUntil(async () => (await service.graphql("{ filter { inUse } }")).data.filter.inUse);
  expect(await getAvailableNames(service, [...taken, ...available])).toEqual(available);
}

async function startServiceWithUsers(...names) {
  const database = await createSqliteDatabase();
  const service = await startService(database);
  for (const name of names) expect(await registerUser(service, name)).toBe("created");
  return { database, service };
}

async function createStoppedDatabase(...names) {
  const { database, service } = await startServiceWithUsers(...names);
  await service.stop();
  return database;
}

function openConnection(database) {
  const connection = new Sqlite(database.path);
  registerCleanup(() => connection.close());
  return connection;
}

function readKeys(path) {
  return openConnection({ path }).prepare("SELECT key FROM claims ORDER BY key").pluck().all();
}

const waitUntilFileClosed = (database) => waitUntil(() => !existsSync(`${database.path}-owner`));

const runServe = (database) =>
  runDibs(["serve"], { DIBS_DATABASE_URL: database.url, DIBS_PORT: "0" });

async function expectWalRefused(database) {
  expect(await runServe(database)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^.*dibs\.db-wal belongs to a file that was moved.*\n$/),
  });
}

/** A copy omits the WAL. One taken during a checkpoint may not open. */
function waitUntilCopyContains(path, key) {
  return waitUntil(async () => {
    const copy = await createSqliteDatabase();
    copyFileSync(path, copy.path);
    const rows = await copy.sql("SELECT key FROM claims").catch(() => []);
    return rows.some((row) => row.key === key);
  }, 5_000);
}

test("a restored backup that is written past the snapshot's cursor causes no false negative", async () => {
  const { database, service } = await startServiceWithUsers("early");
  await openConnection(database).backup(`${database.path}.backup`);
  for (const name of ["lost1", "lost2"]) await registerUser(service, name);
  await service.stop();
  const backup = new Sqlite(`${database.path}.backup`);
  await backup.backup(database.path);
  // A restore by copying keeps the schema version, so only the token differs.
  const connection = openConnection(database).unsafeMode();
  const snapshot = readFileSync(`${dirname(database.path)}/filter.snapshot`, "latin1");
  connection.pragma(`schema_version = ${/"cursor":"(\d+)/.exec(snapshot)[1]}`);
  backup.close();
  await insertNumberedNames(database, "later", 5);

  const restarted = await startService(database);
  expect(restarted.logs().filter((line) => line.msg === "discarded the snapshot")).toMatchObject([
    { reason: expect.stringContaining("another history") },
  ]);
  await expectAvailability(restarted, ["lost1", "lost2"], ["early", ...generateNames("later", 5)]);
});

test.each([
  ["dropped", false],
  ["dropped and recreated", true],
])("with triggers %s, the next check is correct", async (_, shouldRecreate) => {
  const { database, service } = await startServiceWithUsers("gone");
  const connection = openConnection(database);
  const listTriggers = () =>
    connection
      .prepare("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' ORDER BY name")
      .all();
  const originalTriggers = listTriggers();
  for (const { name } of originalTriggers) connection.exec(`DROP TRIGGER IF EXISTS ${name}`);
  connection.exec(
    "INSERT INTO claims (username, key) VALUES ('unseen', 'unseen'); DELETE FROM claims WHERE key = 'gone'",
  );
  if (shouldRecreate)
    for (const { name, sql } of originalTriggers)
      connection.exec(`BEGIN IMMEDIATE; DROP TRIGGER IF EXISTS ${name}; ${sql}; COMMIT`);
  await expectAvailability(service, ["gone"], ["unseen"]);
  expect(listTriggers()).toEqual(originalTriggers);
});

test("an emptied change table is repaired", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  openConnection(database).exec(
    "BEGIN IMMEDIATE; INSERT INTO claims (username, key) VALUES ('unseen', 'unseen'); DELETE FROM changes; COMMIT",
  );
  await expectAvailability(service, ["robin"], ["wren", "unseen"]);
});

test("VACUUM and REPLACE under the running service change no result", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  await database.sql("VACUUM");
  await database.sql("REPLACE INTO claims (username, key) VALUES ('Wren', 'wren')");
  await insertName(database, "finch");
  await expectAvailability(service, ["robin"], ["wren", "finch"]);
  expect(await registerUser(service, "robin")).toBe("created");
});

test.each(["running", "stopped"])(
  "ANALYZE of a small table under a %s service does not turn later lookups into scans",
  async (state) => {
    const { database, service } = await startServiceWithUsers("wren");
    const getQueryPlan = async () =>
      (await database.sql("EXPLAIN QUERY PLAN SELECT key FROM claims WHERE id > 5 ORDER BY id"))[0]
        .detail;
    await database.sql("ANALYZE");
    await expectAvailability(service, ["robin"], ["wren"]);
    if (state === "stopped") {
      await service.stop();
      await database.sql("ANALYZE");
      expect(await getQueryPlan()).toMatch(/^SCAN/);
      const restarted = await startService(database);
      expect(restarted.logs().map((line) => line.msg)).toContain("loaded the snapshot");
    }
    expect(await getQueryPlan()).toMatch(/^SEARCH/);
  },
);

test.each([
  [
    "wren",
    "crane",
    "INSERT OR REPLACE INTO claims (id, username, key) VALUES (1, 'crane', 'crane')",
  ],
  ["finch", "robin", "UPDATE OR REPLACE claims SET username = 'robin', key = 'robin' WHERE id = 2"],
  [
    "heron",
    "stork",
    `INSERT INTO claims (username, key) VALUES ('heron', 'heron')
     ON CONFLICT (key, namespace, key_tiebreaker) DO UPDATE SET username = 'stork', key = 'stork'`,
  ],
])(
  "direct SQL that replaces %s with %s is visible to the next check",
  async (freed, taken, sql) => {
    const { database, service } = await startServiceWithUsers("wren", "finch", "robin", "heron");
    await database.sql(sql);
    await expectAvailability(service, [freed], [taken]);
  },
);

test.each([
  [
    "'wren' || char(13), 'wren' || char(13), 0, NULL, NULL",
    "key_is_the_trimmed_lower_case_username",
  ],
  ["'wren', 'wren', 1700000000000000000, NULL, NULL", "times_are_in_milliseconds"],
  ["'wren', 'wren', 0, datetime('now', '+1 day'), NULL", "times_are_in_milliseconds"],
  ["'wren', 'wren', 0, NULL, datetime('now', '+1 day')", "times_are_in_milliseconds"],
])("a row that would be misread is refused: %s", async (values, constraint) => {
  const database = await createSqliteDatabase();
  await openDibs(database);
  await expect(
    database.sql(
      `INSERT INTO claims (username, key, created_at, held_until, cooling_until) VALUES (${values})`,
    ),
  ).rejects.toMatchObject({ message: expect.stringContaining(constraint) });
});

describeIfAvailable(isInstalled("sqlite3"), "the sqlite3 shell")("from the sqlite3 shell", () => {
  const runShell = (database, ...commands) =>
    execFileSync("sqlite3", [database.path, ".timeout 5000", ...commands]);

  test("a .restore under the running service is visible to the next check", async () => {
    const { database, service } = await startServiceWithUsers("wren");
    runShell(database, `.backup ${database.path}.backup`);
    await service.graphql('mutation { deleteUser(username: "wren") { user { id } } }');
    await registerUser(service, "finch");
    runShell(database, `.restore ${database.path}.backup`);
    await expectAvailability(service, ["finch"], ["wren"]);
    expect(await registerUser(service, "wren")).toBe("TAKEN");
    expect(await registerUser(service, "finch")).toBe("created");
  });

  test("repeatedly editing and reloading a dump causes no false negative", async () => {
    let { database, service } = await startServiceWithUsers("wren");
    for (const [from, to] of [
      ["wren", "finch"],
      ["finch", "robin"],
    ]) {
      await service.stop();
      const dump = runShell(database, ".dump").toString();
      rmSync(database.path);
      execFileSync("sqlite3", [database.path], {
        input: dump.replace(`'${from}','${from}'`, `'${to}','${to}'`),
      });
      service = await startService(database);
      await expectAvailability(service, [from], [to]);
    }
  });

  test("drift caused with triggers disabled is reported and repaired", async () => {
    const { database, service } = await startServiceWithUsers("gone");
    runShell(
      database,
      ".dbconfig enable_trigger off",
      "INSERT INTO claims (username, key) VALUES ('unseen', 'unseen')",
      "DELETE FROM claims WHERE key = 'gone'",
    );
    const reconcile = async () =>
      (await service.graphql("mutation { reconcile { countersTooLow countersTooHigh } }")).data
        .reconcile;
    const drift = await reconcile();
    expect(drift.countersTooLow).toBeGreaterThan(0);
    expect(drift.countersTooHigh).toBeGreaterThan(0);
    await expectAvailability(service, ["gone"], ["unseen"]);
    expect(await reconcile()).toEqual({ countersTooLow: 0, countersTooHigh: 0 });
  });
});

test("a moved file keeps every write, and causes UNAVAILABLE until it is moved back", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  renameSync(database.path, `${database.path}.moved`);
  await expect(getAvailableNames(service, ["robin"])).rejects.toThrow("UNAVAILABLE");
  expect(await registerUser(service, "robin")).toBe("UNAVAILABLE");
  expect((await fetch(`${service.url}/readyz`)).status).toBe(503);
  await waitUntilCopyContains(`${database.path}.moved`, "wren");
  renameSync(`${database.path}.moved`, database.path);
  await expectAvailability(service, ["robin"], ["wren"]);
  expect(await registerUser(service, "robin")).toBe("created");
});

test("a replaced file causes UNAVAILABLE until a restart opens the new file", async () => {
  const other = await createStoppedDatabase("heron");
  const { database, service } = await startServiceWithUsers("wren");
  renameSync(other.path, database.path);
  await expect(getAvailableNames(service, ["heron"])).rejects.toThrow("UNAVAILABLE");
  expect(await registerUser(service, "robin")).toBe("UNAVAILABLE");
  await service.stop();
  await expectAvailability(await startService(database), ["wren", "robin"], ["heron"]);
});

test("instances on a replaced file and on its replacement lose no write", async () => {
  const other = await createStoppedDatabase("heron");
  const { database, service: oldService } = await startServiceWithUsers("wren");
  renameSync(database.path, `${database.path}.old`);
  renameSync(other.path, database.path);
  await waitUntilFileClosed(database);
  const newService = await startService(database);
  expect(await registerUser(newService, "robin")).toBe("created");
  expect(await registerUser(oldService, "finch")).toBe("UNAVAILABLE");
  await oldService.stop();
  await expectAvailability(newService, ["wren", "finch"], ["heron", "robin"]);
  await newService.stop();
  expect(readKeys(database.path)).toEqual(["heron", "robin"]);
  expect(readKeys(`${database.path}.old`)).toEqual(["wren"]);
});

test.each([
  ["paused", (service) => service.child.kill("SIGSTOP")],
  ["killed", (service) => service.stop("SIGKILL")],
])("a %s instance's WAL is never replayed onto a replacement file", async (_, stopService) => {
  const other = await createStoppedDatabase("heron");
  const { database, service } = await startServiceWithUsers("wren");
  await stopService(service);
  renameSync(database.path, `${database.path}.old`);
  renameSync(other.path, database.path);
  await expectWalRefused(database);

  renameSync(database.path, other.path);
  renameSync(`${database.path}.old`, database.path);
  await expectAvailability(await startService(database), ["heron"], ["wren"]);
  await expectAvailability(await startService(other), ["wren"], ["heron"]);
});

test("after a crash, a recreated file is refused until the owner file is deleted", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  await service.stop("SIGKILL");
  copyFileSync(database.path, `${database.path}.copy`);
  rmSync(database.path);
  await expectWalRefused(database);
  // Most file systems now reuse the freed inode.
  copyFileSync(`${database.path}.copy`, database.path);
  await expectWalRefused(database);
  rmSync(`${database.path}-owner`);
  await expectAvailability(await startService(database), ["heron"], ["wren"]);
});

test("after a crash, a file that replaced a link's target is refused", async () => {
  const [target, other] = [await createStoppedDatabase(), await createStoppedDatabase()];
  const link = await createSqliteDatabase();
  symlinkSync(target.path, link.path);
  await (await startService(link)).stop("SIGKILL");
  renameSync(other.path, target.path);
  await expectWalRefused(link);
});

test("after a crash, a copy of the data directory is served", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  await service.stop("SIGKILL");
  const copy = await createSqliteDatabase();
  cpSync(dirname(database.path), dirname(copy.path), { recursive: true });
  await expectAvailability(await startService(copy), ["heron"], ["wren"]);
});

test("after a crash, a replacement file is served once the WAL is deleted", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  await service.stop("SIGKILL");
  const other = await createStoppedDatabase("heron");
  renameSync(other.path, database.path);
  for (const suffix of ["-wal", "-shm"]) rmSync(database.path + suffix);
  await expectAvailability(await startService(database), ["wren"], ["heron"]);
});

test("a new file at a deleted file's path does not reuse its inode", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  const { ino } = statSync(database.path);
  rmSync(database.path);
  expect(await registerUser(service, "robin")).toBe("UNAVAILABLE");
  await waitUntilFileClosed(database);
  await startService(database);
  expect(statSync(database.path).ino).not.toBe(ino);
  await expect(getAvailableNames(service, ["wren"])).rejects.toThrow("UNAVAILABLE");
});

test("after an idle period the file contains every write without its WAL", async () => {
  const { database, service } = await startServiceWithUsers();
  for (const name of ["wren", "finch"]) {
    await registerUser(service, name);
    await waitUntilCopyContains(database.path, name);
  }
});

test.each([
  ["external_id = 'account-1'", { externalId: "account-1" }],
  ["created_at = 0", { createdAt: new Date(0) }],
])(
  "a rename keeps what direct SQL commits while it waits for the lock: %s",
  async (edit, expectedFields) => {
    const database = await createSqliteDatabase();
    const dibs = await openDibs(database);
    const { user } = await dibs.registerUser({ username: "wren" });
    const connection = openConnection(database).exec(`BEGIN IMMEDIATE; UPDATE claims SET ${edit}`);
    const renaming = dibs.renameUser({ id: user.id, newUsername: "finch" });
    await sleep(200);
    connection.exec("COMMIT");
    await renaming;
    expect(await dibs.user({ id: user.id })).toMatchObject({
      username: "finch",
      ...expectedFields,
    });
  },
);

test("while another process holds the write lock, writes return UNAVAILABLE and checks continue", async () => {
  const { database, service } = await startServiceWithUsers("wren");
  const connection = openConnection(database).exec("BEGIN IMMEDIATE");
  // The write times out, so repeat a round in which a busy machine delayed the checks past that.
  await waitUntil(async () => {
    let isWaiting = true;
    const write = registerUser(service, "robin").finally(() => (isWaiting = false));
    await expectAvailability(service, ["robin"], ["wren"]);
    const checkedMeanwhile = isWaiting;
    expect(await write).toBe("UNAVAILABLE");
    return checkedMeanwhile;
  });
  connection.exec("COMMIT");
  expect(await registerUser(service, "robin")).toBe("created");
});

describeIfAvailable(isInstalled("prlimit"), "prlimit")("when disk writes fail", () => {
  // A limit on file size fails writes as a full or read-only disk does, and needs no mount.
  test.each([
    ["full", 300_000],
    ["read-only", 0],
  ])("(%s), writes return UNAVAILABLE until it recovers, and checks continue", async (_, bytes) => {
    const database = await createSqliteDatabase();
    const service = await startService(database, {
      wrapper: ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"],
    });
    const setFileSizeLimit = (size) =>
      execFileSync("prlimit", ["--pid", String(service.child.pid), `--fsize=${size}:`]);
    const taken = ["wren"];
    await registerUser(service, "wren");
    // Without a reader, an idle checkpoint would let SQLite overwrite the WAL instead of growing it.
    const reader = openConnection(database).exec("BEGIN; SELECT count(*) FROM claims");
    setFileSizeLimit(bytes);
    const outcomes = [];
    for (const name of generateNames("name", 30)) {
      outcomes.push(await registerUser(service, name));
      if (outcomes.at(-1) === "created") taken.push(name);
    }
    expect(outcomes.slice(-3)).toEqual(Array(3).fill("UNAVAILABLE"));
    expect((await service.graphql("mutation { reconcile { keys } }")).data.reconcile.keys).toBe(
      taken.length,
    );
    await expectAvailability(service, ["robin"], taken);

    reader.exec("COMMIT");
    setFileSizeLimit("unlimited");
    expect(await registerUser(service, "robin")).toBe("created");
    await service.stop("SIGKILL");
    await expectAvailability(await startService(database), [], [...taken, "robin"]);
  });

  test("start-up reports a full disk", async () => {
    const database = await createStoppedDatabase("wren");
    const wrapper = ["sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=1000 "$@"', "sh"];
    expect(
      await runDibs(["serve"], { DIBS_DATABASE_URL: database.url, DIBS_PORT: "0" }, { wrapper }),
    ).toMatchObject({ status: 1, stderr: expect.stringMatching(/^.*: the disk is full\n$/) });
  });
});

test("many processes may start at once on a new file", async () => {
  const database = await createSqliteDatabase();
  const services = await Promise.all(Array.from({ length: 4 }, () => startService(database)));
  expect(await registerUser(services[0], "wren")).toBe("created");
  for (const service of services) await expectAvailability(service, ["robin"], ["wren"]);
});

test("a database migrated by a newer release exits 1 with a one-line error", async () => {
  const database = await createStoppedDatabase();
  await database.sql(
    "INSERT INTO _prisma_migrations (id, checksum, migration_name) VALUES ('x', 'x', '9999_later')",
  );
  expect(await runServe(database)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^.*9999_later.*Upgrade Dibs.*\n$/),
  });
});

test("a file that is not a database exits 1 with a one-line error", async () => {
  const database = await createStoppedDatabase();
  writeFileSync(database.path, "These are notes, not a database.".repeat(50));
  expect(await runServe(database)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/^.*dibs\.db: file is not a database\n$/),
  });
});
