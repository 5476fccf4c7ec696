import { hash } from "node:crypto";
import { globSync, mkdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { nameSql } from "./names.ts";

/** Returns the cache path of `name`, which changes with the migrations and the generated names. */
export function getSeedCachePath(provider: "sqlite" | "postgres", name: string): string {
  const paths = globSync(join(import.meta.dirname, "../prisma", provider, "**/*.sql")).sort();
  const version = hash("sha1", nameSql + paths.map((path) => readFileSync(path, "utf8")).join(""));
  const directory = join(tmpdir(), "dibs-bench-seeds");
  mkdirSync(directory, { recursive: true });
  return join(directory, `${provider}-${version}-${name}`);
}
