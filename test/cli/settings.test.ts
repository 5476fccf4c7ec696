import { existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { createRedactor } from "../../src/cli/secrets.ts";
import { createTempDirectory } from "../harness/cleanup.ts";
import { runDibs, serveDibs } from "../harness/service.ts";

test.each([
  [
    ["serve"],
    { DIBS_PORT: "80a" },
    'DIBS_PORT must be an integer from 0 to 65535. Received "80a".',
  ],
  [["serve", "--filter", "no"], {}, '--filter must be on or off. Received "no".'],
  [["serve"], { DIBS_CORS_ORIGINS: "example.com" }, "DIBS_CORS_ORIGINS must be origins such as"],
  [["serve"], { DIBS_RESERVED_FILE: "missing.txt" }, "DIBS_RESERVED_FILE must be a readable file"],
  [["serve"], { DIBS_API_KEY: "a secret" }, "DIBS_API_KEY must be printable ASCII"],
  [["export"], { DIBS_DATABASE_URL: "mysql://a:secret@b" }, "DIBS_DATABASE_URL must be file:PATH"],
  [
    ["import", "-", "--min-length", "9"],
    { DIBS_MAX_LENGTH: "8" },
    "--min-length (9) must not exceed DIBS_MAX_LENGTH (8).",
  ],
  [["serve", "--api-key", "x"], {}, "unknown option '--api-key'"],
  [["export", "--format", "xml"], {}, "Allowed choices are jsonl, csv."],
  [["attach", "--table", "users"], {}, "required option '--column <name>'"],
])("dibs %j with %j is a usage error", async (args, env, message) => {
  const { status, stderr } = await runDibs(args, env);
  expect(stderr).toContain(message);
  expect(stderr).toMatch(/^dibs: .*\n$/);
  expect(stderr).not.toContain("secret");
  expect(status).toBe(2);
});

test("--help exits 0", async () => {
  expect(await runDibs(["--help"])).toMatchObject({ status: 0, stderr: "" });
});

test("a missing command is a usage error that lists the commands", async () => {
  expect(await runDibs([])).toMatchObject({ status: 2, stderr: expect.stringContaining("import") });
});

test("the help of serve lists flags with their defaults, and secrets as variables", async () => {
  const { stdout } = await runDibs(["serve", "--help"]);
  expect(stdout).toMatch(/--filter <on\|off>[^-]+\(default:\s+on\)/);
  expect(stdout).toContain("--reserved-file <file>");
  expect(stdout).toContain("DIBS_API_KEY");
  expect(stdout).not.toContain("--api-key");
});

test.each([
  [
    "a flag takes precedence over the environment",
    ["--data-dir", "from-flag"],
    "from-env",
    "from-flag",
  ],
  ["the environment takes precedence over .env", [], "from-env", "from-env"],
  [".env applies if the variable is empty", [], "", "from-file"],
])("%s", async (_, args, variable, expectedDirectory) => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, ".env"), "\uFEFFDIBS_DATA_DIR=from-file\r\nDIBS_ALPHABET=\r\n");
  await runDibs(["import", "-", ...args], { DIBS_DATA_DIR: variable }, { cwd });
  expect(existsSync(join(cwd, expectedDirectory, "dibs.db"))).toBe(true);
});

test("an invalid value in .env is reported with its origin", async () => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, ".env"), "DIBS_ALPHABET=latin\n");
  const { stderr } = await runDibs(["import", "-"], {}, { cwd });
  expect(stderr).toBe('dibs: DIBS_ALPHABET in .env must be ascii or unicode. Received "latin".\n');
});

test(".env and the reserved file may be in UTF-16, as Windows PowerShell saves them", async () => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, ".env"), "\uFEFFDIBS_RESERVED_FILE=reserved.txt\r\n", "utf16le");
  writeFileSync(join(cwd, "reserved.txt"), "\uFEFFacme\r\n", "utf16le");
  const { stdout } = await runDibs(["import", "-", "--json"], {}, { cwd, input: "acme\nalice\n" });
  expect(JSON.parse(stdout)).toMatchObject({ imported: 2, offPolicy: 1 });
});

/** Runs an import as a script of `packageName` that the user started in a subdirectory. */
async function importUnderNpm(packageName) {
  const cwd = realpathSync(createTempDirectory());
  const invocationDirectory = join(cwd, "subdirectory");
  mkdirSync(invocationDirectory);
  writeFileSync(join(invocationDirectory, "names.txt"), "alice\n");
  const env = {
    INIT_CWD: invocationDirectory,
    npm_package_name: packageName,
    npm_package_json: join(cwd, "package.json"),
  };
  const result = await runDibs(["import", "names.txt", "--rejects", "rejects.csv"], env, { cwd });
  return { cwd, invocationDirectory, ...result };
}

test("under npm in a checkout, path arguments are relative to the invocation directory", async () => {
  const { status, cwd, invocationDirectory } = await importUnderNpm("dibs-graphql");
  expect(status).toBe(0);
  expect(existsSync(join(invocationDirectory, "rejects.csv"))).toBe(true);
  expect(existsSync(join(cwd, "data/dibs.db"))).toBe(true);
});

test("under another package's script, path arguments are relative to that package", async () => {
  const { stderr, cwd } = await importUnderNpm("an-app");
  expect(stderr).toContain(`Cannot read ${join(cwd, "names.txt")}`);
});

test("the policy settings apply to checks", async () => {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, "reserved.txt"), "\uFEFFacme*\r\n!admin\r\n");
  const env = { DIBS_RESERVED_FILE: "reserved.txt", DIBS_ALPHABET: "Unicode" };
  const service = await serveDibs(env, { cwd, args: ["--max-length", "6"] });
  const { data } = await service.graphql(
    '{ usernamesAvailable(usernames: ["acme1", "admin", "José", "toolong"]) { refusal { code } } }',
  );
  expect(data.usernamesAvailable.map(({ refusal }) => refusal?.code ?? "free")).toEqual([
    "RESERVED",
    "free",
    "free",
    "TOO_LONG",
  ]);
});

test("secrets are redacted in output", () => {
  const databaseUrl = "postgresql://me:long%40password-1@db/x";
  const redactSecrets = createRedactor({ apiKey: 'a-long-"api"-key', databaseUrl });
  const line = JSON.stringify({
    a: 'a-long-"api"-key',
    b: "long@password-1",
    c: "postgres://u:p@h",
  });
  expect(JSON.parse(redactSecrets(line))).toEqual({
    a: "[hidden]",
    b: "[hidden]",
    c: "postgres://u:[hidden]@h",
  });
});
