import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import * as v from "valibot";
import { bearerKeyType } from "../config/valueTypes.ts";
import { getErrorMessage, SetupError } from "../errors.ts";

/** Linking is atomic and never replaces a file, so concurrent processes read the same key. */
function createKeyFile(path: string): void {
  const tempPath = `${path}.${randomUUID()}`;
  try {
    writeFileSync(tempPath, `${randomBytes(32).toString("base64url")}\n`, {
      mode: 0o600,
      flush: true,
    });
    linkSync(tempPath, path);
  } catch (error) {
    if (!existsSync(path)) throw error;
  } finally {
    rmSync(tempPath, { force: true });
  }
}

/** Reads the key from `dataDir`, and generates it on the first start. */
export function loadOrCreateApiKey(dataDir: string): string {
  const path = resolve(dataDir, "api-key");
  let apiKey;
  try {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    if (!existsSync(path)) createKeyFile(path);
    apiKey = readFileSync(path, "utf8").trim();
  } catch (error) {
    throw new SetupError(
      `Cannot read or create the API key file ${path}: ${getErrorMessage(error)}`,
    );
  }
  if (v.is(bearerKeyType.schema, apiKey)) return apiKey;
  throw new SetupError(`${path} contains no valid key. Delete it to generate a new one.`);
}
