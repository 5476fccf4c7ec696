import { DibsError } from "../errors.ts";
import { normalizeUsername, maxUsernameCodeUnits } from "../policy/normalization.ts";
import type { UserFilter } from "./claims.ts";
import type { PolicyMethods } from "./policyTypes.ts";
import type { UserSelector } from "./types.ts";

export const maxExternalIdLength = 255;
export const maxNamespaceLength = 128;

export function createInputError(message: string): DibsError {
  return new DibsError("BAD_USER_INPUT", message);
}

/** True if both databases store `text` unchanged. */
export function isStorable(text: string): boolean {
  return !text.includes("\0") && text.isWellFormed();
}

export function validateString(name: string, value: unknown): string {
  if (typeof value !== "string") throw createInputError(`${name} must be a string.`);
  return value;
}

export function validateInteger(name: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  throw createInputError(`${name} must be an integer from ${min} to ${max}, but was ${value}.`);
}

export function validateExternalId(externalId: string | null | undefined): string | null {
  if (externalId === null || externalId === undefined) return null;
  const { length } = validateString("externalId", externalId);
  if (length > 0 && length <= maxExternalIdLength && isStorable(externalId)) return externalId;
  throw createInputError(
    `externalId must be a string of 1 to ${maxExternalIdLength} characters, with no NUL.`,
  );
}

/** The length is in code points, as both databases count it. */
export function isValidNamespace(namespace: string): boolean {
  const isWithinLimit =
    namespace.length <= maxNamespaceLength ||
    (namespace.length <= 2 * maxNamespaceLength &&
      Array.from(namespace).length <= maxNamespaceLength);
  return isWithinLimit && isStorable(namespace);
}

/** Returns the empty string for the default namespace. */
export function validateNamespace(namespace: string | null | undefined): string {
  const text = validateString("namespace", namespace ?? "");
  if (isValidNamespace(text)) return text;
  throw createInputError(
    `namespace must have at most ${maxNamespaceLength} characters, with no NUL or lone surrogate.`,
  );
}

/** Implements `dibs.namespace(name)`. No value of `name` may select the data of another tenant. */
export function bindNamespace<Methods extends PolicyMethods>(
  name: string,
  createMethods: (namespace: string) => Methods,
): Methods {
  const methods = createMethods(validateNamespace(validateString("namespace", name)));
  if (name !== "*") return methods;
  const message =
    'The namespace "*" has no policy of its own. To update every namespace, call dibs.updatePolicy({ namespace: "*" }).';
  return { ...methods, updatePolicy: () => Promise.reject(createInputError(message)) };
}

/** Returns null unless `id` is a positive safe integer in canonical form. */
export function parseId(id: string): number | null {
  return /^[1-9]\d{0,15}$/.test(id) && Number.isSafeInteger(Number(id)) ? Number(id) : null;
}

/** Returns null if no stored username can equal `username`. */
export function toLookupKey(username: string): string | null {
  return username.trim().length <= maxUsernameCodeUnits && isStorable(username)
    ? normalizeUsername(username)
    : null;
}

/**
 * Returns null when no user can match. `selector` has only the fields that the caller may choose
 * from, and `quantifier` states how many of them must be set.
 */
export function parseUserSelector(
  selector: UserSelector,
  quantifier: "exactly one" | "at least one",
): UserFilter | null {
  const entries = Object.entries(selector).filter(([, value]) => (value ?? null) !== null);
  if (entries.length === 0 || (entries.length > 1 && quantifier === "exactly one")) {
    const choices = new Intl.ListFormat("en-GB").format(Object.keys(selector));
    throw createInputError(`Specify ${quantifier} of ${choices}.`);
  }
  const { id, username, externalId } = Object.fromEntries(
    entries.map(([name, value]) => [name, validateString(name, value)]),
  );
  const filter = {
    ...(id !== undefined && { id: parseId(id) }),
    ...(username !== undefined && { username: username.trim(), key: toLookupKey(username) }),
    ...(externalId !== undefined && { externalId: isStorable(externalId) ? externalId : null }),
  };
  return Object.values(filter).includes(null) ? null : (filter as UserFilter);
}
