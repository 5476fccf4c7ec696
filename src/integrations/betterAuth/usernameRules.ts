// What the username plugin accepts and stores, and the errors of a name that Dibs does not accept.
import type { AuthContext } from "better-auth";
import { APIError } from "better-auth/api";
import type { UsernameOptions } from "better-auth/plugins/username";
import { SetupError } from "../../errors.ts";
import { type Refusal, toPublicRefusal } from "../../policy/refusal.ts";

export const takenCodes = new Set(["TAKEN", "HELD", "LOOKALIKE", "COOLING_DOWN"]);

export function getUsernameOptions({ options }: AuthContext): UsernameOptions {
  const plugin = options.plugins?.find(({ id }) => id === "username");
  if (!plugin) throw new SetupError("dibsPlugin requires Better Auth's username plugin.");
  return plugin.options ?? {};
}

/** Returns the text that the adapter stores for `value`, or null for no name. */
export async function toStoredValue(
  { tables }: AuthContext,
  field: "username" | "displayUsername",
  value: unknown,
): Promise<string | null> {
  const attributes = tables.user?.fields[field];
  if (!attributes || (value ?? "") === "") return null;
  if (typeof value !== "string")
    throw new APIError("BAD_REQUEST", {
      code: "INVALID_USERNAME",
      message: `${field} must be a string.`,
    });
  return (((await attributes.transform?.input?.(value)) ?? value) as string).trim();
}

/** The username plugin's rule, which may be stricter than the policy of Dibs. */
export async function isValidUsername(auth: AuthContext, username: string): Promise<boolean> {
  const { minUsernameLength, maxUsernameLength, usernameValidator } = getUsernameOptions(auth);
  const { length } = username;
  if (length < (minUsernameLength || 3) || length > (maxUsernameLength || 30)) return false;
  return usernameValidator ? usernameValidator(username) : /^[\w.]+$/.test(username);
}

export function createRefusalError(refusal: Refusal, code?: string): APIError {
  code ??= takenCodes.has(refusal.code) ? "USERNAME_IS_ALREADY_TAKEN" : "INVALID_USERNAME";
  const publicRefusal = toPublicRefusal(refusal);
  return new APIError("BAD_REQUEST", {
    code,
    message: publicRefusal.message,
    refusal: publicRefusal,
  });
}

export function throwUnavailable({ logger }: AuthContext, error: unknown): never {
  logger.error("Could not reach Dibs.", error);
  const message = "Usernames cannot be checked right now. Try again shortly.";
  throw new APIError("SERVICE_UNAVAILABLE", { code: "USERNAME_SERVICE_UNAVAILABLE", message });
}
