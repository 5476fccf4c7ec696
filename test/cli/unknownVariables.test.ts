import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { findUnknownVariables } from "../../src/cli/variables.ts";
import { createTempDirectory } from "../harness/cleanup.ts";
import { runDibs, serveDibs } from "../harness/service.ts";

test.each([
  ["DIBS_APIKEY", "DIBS_API_KEY"],
  ["DIBS_DB_URL", "DIBS_DATABASE_URL"],
  ["DIBS_DATABASE_URI", "DIBS_DATABASE_URL"],
  ["DIBS_CORS_ORIGIN", "DIBS_CORS_ORIGINS"],
  ["DIBS_COOLDOWN", "DIBS_COOLDOWN_SECONDS"],
  ["DIBS_RESERVED", "DIBS_RESERVED_FILE"],
  ["DIBS_MIN_LENGHT", "DIBS_MIN_LENGTH"],
  ["DIBS_PROT", "DIBS_PORT"],
  ["DIBS_HTTP_PORT", "DIBS_PORT"],
  ["dibs_host", "DIBS_HOST"],
])("the nearest name to %s is %s", (name, nearestName) => {
  expect(findUnknownVariables({ [name]: "1" })).toEqual([{ name, nearestName }]);
});

test.each(["DIBS", "DIBS_DB", "DIBS_POSTGRES"])("the Kubernetes links %s_* are known", (prefix) => {
  const links = {
    SERVICE_HOST: "10.0.0.11",
    SERVICE_PORT: "4000",
    SERVICE_PORT_HTTP: "4000",
    PORT: "tcp://10.0.0.11:4000",
    PORT_4000_TCP: "tcp://10.0.0.11:4000",
    PORT_4000_TCP_PROTO: "tcp",
    PORT_4000_TCP_PORT: "4000",
    PORT_53_UDP_ADDR: "10.0.0.11",
  };
  const entries = Object.entries(links).map(([suffix, value]) => [`${prefix}_${suffix}`, value]);
  expect(findUnknownVariables(Object.fromEntries(entries))).toEqual([]);
});

test.each(["docs/configuration.md", "docs/integrations.md", "CONTRIBUTING.md"])(
  "every variable in %s is known",
  (path) => {
    const text = readFileSync(join(import.meta.dirname, "../..", path), "utf8");
    const entries = text.match(/DIBS_[A-Z_]+/g).map((name) => [name, "1"]);
    expect(findUnknownVariables(Object.fromEntries(entries))).toEqual([]);
  },
);

test("a command warns about the environment and .env without their values, and runs", async () => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, ".env"), "DIBS_APIKEY=secret\nDIBS_EMPTY=\nDIBS_HOST=::1\nOTHER=1\n");
  expect(await runDibs(["import", "-"], { DIBS_ALPHABETH: "unicode" }, { cwd })).toMatchObject({
    status: 0,
    stderr:
      "dibs: warning: DIBS_ALPHABETH is not a setting and is ignored. Did you mean DIBS_ALPHABET?\n" +
      "dibs: warning: DIBS_APIKEY in .env is not a setting and is ignored. Did you mean DIBS_API_KEY?\n",
  });
});

test("serve logs the warning as JSON", async () => {
  const service = await serveDibs({ DIBS_RATELIMIT: "5" });
  const { stderr } = await service.stop();
  const entries = stderr
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(entries.filter((entry) => entry.level === 40)).toMatchObject([
    { msg: expect.stringMatching(/DIBS_RATELIMIT .* DIBS_RATE_LIMIT/) },
  ]);
});

test("serve warns before it fails for lack of the misspelt setting", async () => {
  const env = { DIBS_DATABASE_URL: "postgresql:///unused", DIBS_APIKEY: "secret" };
  const { stderr } = await runDibs(["serve"], env);
  expect(stderr).toMatch(/DIBS_APIKEY is not a setting.*\ndibs: Set DIBS_API_KEY/);
});
