import { execFileSync } from "node:child_process";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "@jest/globals";
import { createTempDirectory } from "./harness/cleanup.ts";
import { runDibs, serveDibs } from "./harness/service.ts";

const readme = readFileSync("README.md", "utf8");

test("the README's check, registration and delete work when pasted", async () => {
  const cwd = createTempDirectory();
  const { url } = await serveDibs({ DIBS_API_KEY: undefined }, { cwd });
  const [check, register, remove] = readme.match(/^curl .*\n.*$/gm).map((command) => () => {
    const script = command.replace("http://127.0.0.1:4000", url);
    return JSON.parse(execFileSync("sh", ["-c", script], { cwd, encoding: "utf8" })).data;
  });
  const availableResult = {
    usernameAvailable: { available: true, refusal: null, suggestions: [] },
  };
  expect(check()).toEqual(availableResult);
  expect(register()).toEqual({ registerUser: { user: { id: "1" }, refusal: null } });
  expect(check().usernameAvailable).toMatchObject({ available: false, refusal: { code: "TAKEN" } });
  expect(remove()).toEqual({ deleteUser: { user: { id: "1" }, refusal: null } });
  expect(check()).toEqual(availableResult);
});

test("the README's import works", async () => {
  const args = /`npm run dibs -- (import .*?)`/
    .exec(readme)[1]
    .replace("users.csv", "-")
    .split(" ");
  const { stdout } = await runDibs(
    [...args, "--json"],
    {},
    { input: "id,login\n1,wren\n2,finch\n" },
  );
  expect(JSON.parse(stdout)).toMatchObject({ imported: 2, rejected: 0 });
});

test("every relative link in the manual has an existing target", () => {
  const targets = globSync(["*.md", "docs/*.md"]).flatMap((page) =>
    [...readFileSync(page, "utf8").matchAll(/\]\((?!\w+:)([^)#]+)/g)].map(([, path]) =>
      join(dirname(page), path),
    ),
  );
  expect(targets.length).toBeGreaterThan(7);
  expect(targets.filter((path) => !existsSync(path))).toEqual([]);
});
