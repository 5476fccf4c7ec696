import { execFile } from "node:child_process";
import { cpSync } from "node:fs";
import { join, relative } from "node:path";
import { promisify } from "node:util";

export const repositoryRoot = join(import.meta.dirname, "../..");

/** A user's environment: no settings or programs from this checkout, and no compiler. */
export const userEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(npm_(?!config_(registry|cache)$)|DIBS_|NODE_ENV$)/.test(name),
    ),
  ),
  PATH: process.env.PATH.split(":")
    .filter((directory) => !directory.includes("node_modules"))
    .join(":"),
  CC: "false",
  CXX: "false",
  npm_config_prefer_offline: "true",
};

/** Returns `{ stdout, stderr }`, or throws with both. */
export async function runCommand(cwd, program, ...args) {
  return promisify(execFile)(program, args, { cwd, env: userEnv }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
}

/** Commits the working tree, including uncommitted changes, to a new repository. */
export async function commitCheckoutTo(repository) {
  const isExcluded = (path) =>
    ["node_modules", ".git", "data"].includes(relative(repositoryRoot, path));
  cpSync(repositoryRoot, repository, { recursive: true, filter: (path) => !isExcluded(path) });
  await runCommand(repository, "git", "init");
  await runCommand(repository, "git", "add", "--all");
  const settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"];
  await runCommand(
    repository,
    "git",
    ...settings.flatMap((setting) => ["-c", setting]),
    "commit",
    "-qm",
    "Copy",
  );
}
