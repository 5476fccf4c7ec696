import { readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { createTempDirectory } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs, getRefusalCode } from "../harness/library.ts";
import { insertName } from "../harness/rawSql.ts";

const getLogMessages = (dibs) => dibs.logEntries.map((line) => line.msg);

describeEachDatabase("a snapshot", (createDatabase) => {
  async function createSnapshot() {
    const [database, dataDir] = [await createDatabase(), createTempDirectory()];
    const dibs = await openDibs(database, { dataDir });
    for (const username of ["wren", "finch"]) await dibs.registerUser({ username });
    await dibs.close();
    return { database, dataDir, path: join(dataDir, "filter.snapshot") };
  }

  test("is loaded at the next start, and later changes are replayed", async () => {
    const { database, dataDir } = await createSnapshot();
    await insertName(database, "robin");
    await database.sql("DELETE FROM claims WHERE key = 'finch'");
    const dibs = await openDibs(database, { dataDir });
    expect(getLogMessages(dibs)).toEqual(["loaded the snapshot"]);
    expect(await dibs.usernamesAvailable(["wren", "robin", "finch"])).toMatchObject([
      { available: false },
      { available: false },
      { available: true, answeredBy: "FILTER" },
    ]);
  });

  test("is discarded with one log line when it is truncated or has a flipped bit", async () => {
    const { database, dataDir, path } = await createSnapshot();
    const originalBytes = readFileSync(path);
    const flipBit = (offset) =>
      originalBytes.map((byte, index) => (index === offset ? byte ^ 1 : byte));
    const headerEnd = originalBytes.indexOf("\n");
    const offsets = [
      14,
      headerEnd - 4,
      headerEnd + 9,
      originalBytes.length >> 1,
      originalBytes.length - 1,
    ];
    for (const corruptBytes of [
      ...[0, 30, originalBytes.length - 1].map((length) => originalBytes.subarray(0, length)),
      ...offsets.map(flipBit),
    ]) {
      writeFileSync(path, corruptBytes);
      const dibs = await openDibs(database, { dataDir });
      expect(getLogMessages(dibs).filter((message) => message.includes("snapshot"))).toEqual([
        "discarded the snapshot",
      ]);
      expect(await getRefusalCode(dibs, "wren")).toBe("TAKEN");
      await dibs.close();
    }
  });

  test("of another database is discarded", async () => {
    const { dataDir } = await createSnapshot();
    const other = await createDatabase();
    await (await openDibs(other)).close();
    for (const username of ["heron", "crane", "stork"]) await insertName(other, username);
    const dibs = await openDibs(other, { dataDir });
    expect(getLogMessages(dibs)).toContain("discarded the snapshot");
    expect(await getRefusalCode(dibs, "heron")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "wren")).toBeNull();
  });

  test("keeps a temporary file that another process is writing", async () => {
    const { database, dataDir, path } = await createSnapshot();
    writeFileSync(`${path}.draft-1`, "half");
    await (await openDibs(database, { dataDir })).close();
    expect(readdirSync(dataDir)).toEqual(["filter.snapshot", "filter.snapshot.draft-1"]);
  });

  test("deletes its own temporary file and an abandoned one", async () => {
    const { database, dataDir, path } = await createSnapshot();
    writeFileSync(`${path}.draft-1`, "half");
    const oneHourAgo = new Date(Date.now() - 3_600_000);
    utimesSync(`${path}.draft-1`, oneHourAgo, oneHourAgo);
    await (await openDibs(database, { dataDir })).close();
    expect(readdirSync(dataDir)).toEqual(["filter.snapshot"]);
  });

  test("that cannot be saved does not disable the filter", async () => {
    const { database, path } = await createSnapshot();
    const dibs = await openDibs(database, { dataDir: join(path, "under-a-file") });
    expect(getLogMessages(dibs)).toContain("could not save the filter");
    expect((await dibs.usernameAvailable("robin")).answeredBy).toBe("FILTER");
  });
});
