// Installs and builds whatever is missing or stale. It needs only Node, and it never uses
// standard input or output, because they belong to the command that runs next.
import { execSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, globSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { buildSteps } from "./buildSteps.ts";

process.chdir(join(import.meta.dirname, ".."));

const cacheDirectory = "node_modules/.cache/dibs";
const stampFile = join(cacheDirectory, "build.json");

function readJson<Value>(path: string): Partial<Value> {
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {};
}

function isInstalled(): boolean {
  type Lockfile = { packages: Record<string, { version: string; optional?: boolean }> };
  const expectedPackages = readJson<Lockfile>("package-lock.json").packages ?? {};
  const installedPackages = readJson<Lockfile>("node_modules/.package-lock.json").packages ?? {};
  return Object.entries(expectedPackages).every(
    ([path, { version, optional }]) =>
      !path || optional || installedPackages[path]?.version === version,
  );
}

function listFiles(patterns: string[]): string[] {
  return globSync(patterns)
    .filter((path) => statSync(path).isFile())
    .sort();
}

function hashFiles(patterns: string[]): string {
  const hash = createHash("sha1");
  for (const path of listFiles(patterns)) hash.update(path).update(readFileSync(path));
  return hash.digest("hex");
}

/** Runs Node with `args`, and reports its output only if it fails. */
function runNode(args: string[], env: NodeJS.ProcessEnv = {}): void {
  const { status, stdout, stderr } = spawnSync(process.execPath, args, {
    env: { ...process.env, ...env },
    encoding: "utf8",
  });
  if (status !== 0) throw new Error(`${stdout}${stderr}Failed: node ${args.join(" ")}`);
}

try {
  // Serializes concurrent builds. SQLite's file lock is released when its process exits.
  mkdirSync(cacheDirectory, { recursive: true });
  using lock = new DatabaseSync(join(cacheDirectory, "lock"), { timeout: 600_000 });
  lock.exec("BEGIN EXCLUSIVE");

  if (!isInstalled()) {
    console.error("Installing dependencies…");
    // The flags override settings inherited from a parent npm command, such as `install --global`.
    const flags = "--include=dev --global=false --dry-run=false --no-save --ignore-scripts";
    execSync(`npm install ${flags} --no-audit --no-fund`, {
      stdio: ["ignore", process.stderr, process.stderr],
    });
  }

  const stamps = readJson<Record<string, { digest: string; outputs: string[] }>>(stampFile);
  for (const step of buildSteps) {
    const digest = hashFiles(["scripts/buildSteps.ts", ...step.inputs]);
    const stamp = stamps[step.name];
    if (stamp?.digest === digest && stamp.outputs.every((path) => existsSync(path))) continue;
    console.error(`Building ${step.name}…`);
    await step.run(runNode);
    stamps[step.name] = { digest, outputs: listFiles(step.outputs) };
    writeFileSync(stampFile, JSON.stringify(stamps));
  }
} catch (error) {
  console.error(Error.isError(error) ? error.message : error);
  process.exitCode = 1;
}
