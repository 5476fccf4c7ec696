import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, test } from "@jest/globals";
import { registerCleanup } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { findFreePort } from "../harness/postgresServer.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { addClaims, createClaim, openTestStore } from "./helpers.ts";

describeEachDatabase("prisma studio", (createDatabase) => {
  test("reads the database at DIBS_DATABASE_URL", async () => {
    const database = await createDatabase();
    await addClaims(await openTestStore(database), createClaim("Ada"));
    const port = await findFreePort();
    const studio = spawn(
      process.execPath,
      ["node_modules/prisma/build/index.js", "studio", "--browser=none", `--port=${port}`],
      {
        env: {
          ...process.env,
          DIBS_DATABASE_URL: database.url,
          // Studio never runs this engine, but downloads it unless this names an existing file.
          PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
          CHECKPOINT_DISABLE: "1",
        },
        stdio: "ignore",
      },
    );
    const closed = once(studio, "close");
    registerCleanup(() => (studio.kill("SIGKILL"), closed));

    const sql = `SELECT username FROM ${database.kind === "postgres" ? "dibs." : ""}claims`;
    const response = await waitUntil(() =>
      fetch(`http://localhost:${port}/bff`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ procedure: "query", query: { sql, parameters: [] } }),
      }).catch(() => undefined),
    );
    expect(await response.json()).toEqual([null, [{ username: "Ada" }]]);
  });
});
