import { renameSync, statSync } from "node:fs";
import { expect, test } from "@jest/globals";
import { prepareFile } from "../../src/storage/sqlite/file.ts";
import { createWriterClient } from "../../src/storage/sqlite/writerClient.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { createSqliteDatabase } from "../harness/databases.ts";

test("a writer thread that crashes rejects its call as UNAVAILABLE, and the next call restarts it", async () => {
  const { path } = await createSqliteDatabase();
  await prepareFile(path);
  const writer = createWriterClient({ path, inode: statSync(path).ino });
  registerCleanup(() => writer.close());
  renameSync(path, `${path}.moved`);
  await expect(writer.call("readIdSequence")).rejects.toMatchObject({
    code: "UNAVAILABLE",
    cause: { message: expect.stringContaining("was moved or replaced") },
  });
  renameSync(`${path}.moved`, path);
  expect(await writer.call("readIdSequence")).toBe(0);
});
