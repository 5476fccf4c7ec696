import type { NamespaceMethods } from "../dibs.ts";
import { DibsError } from "../errors.ts";
import { toPublicRefusal } from "../policy/refusal.ts";
import type {
  Availability,
  CheckOptions,
  NamespaceInput,
  PublicNamespaces,
} from "../registry/types.ts";
import { limits } from "./limits.ts";

/** The part of the resolvers that differs between the Dibs server and a host's server. */
export interface AccessControl<Context> {
  isAuthenticated(context: Context): boolean;
  logMissingKey(context: Context, field: string): void;
  /** Grants all of `usernames`, or throws. */
  consumeNameQuota(context: Context, usernames: readonly string[]): void;
  /** Returns how many of `requestedCount` are granted. */
  consumeSuggestionQuota(context: Context, requestedCount: number): number;
}

function hideCooldown(availability: Availability): Availability {
  const refusal = availability.refusal && toPublicRefusal(availability.refusal);
  return refusal === availability.refusal ? availability : { ...availability, refusal };
}

const hideCooldowns = (availabilities: Availability[]) => availabilities.map(hideCooldown);

/** Throws unless a caller without the API key may use `field` in `namespace`. */
export function assertNamespacePublic<Context>(
  access: AccessControl<Context>,
  context: Context,
  field: string,
  publicNamespaces: PublicNamespaces,
  namespace: string | null | undefined,
): void {
  if (publicNamespaces === "all" || (publicNamespaces === "default" && !namespace)) return;
  access.logMissingKey(context, field);
  throw new DibsError(
    "UNAUTHENTICATED",
    `This namespace needs the API key, because DIBS_PUBLIC_NAMESPACES is "${publicNamespaces}".`,
  );
}

export type PublicMethods = Pick<
  NamespaceMethods,
  "usernameAvailable" | "usernamesAvailable" | "suggestions"
>;

/** The parent of `suggestions`, which must use the namespace of its check. */
type CheckResult = Availability & NamespaceInput;

/** An available name has no suggestions, so it needs no copy. */
const addNamespace = (availability: Availability, namespace: string): CheckResult =>
  availability.available ? availability : { ...availability, namespace };

/** The resolvers of the public fields. `getMethods` returns the methods of a namespace. */
export function createAvailabilityResolvers<Context>(
  getMethods: (namespace: string | null | undefined) => PublicMethods,
  publicNamespaces: PublicNamespaces,
  access: AccessControl<Context>,
) {
  return {
    Query: {
      usernameAvailable(
        _: unknown,
        {
          username,
          holdToken,
          externalId,
          namespace,
        }: { username: string } & CheckOptions & NamespaceInput,
        context: Context,
      ): Promise<CheckResult> {
        const isAuthenticated = access.isAuthenticated(context);
        const hasExternalId = typeof externalId === "string";
        if (!isAuthenticated) {
          assertNamespacePublic(access, context, "usernameAvailable", publicNamespaces, namespace);
          if (hasExternalId) {
            access.logMissingKey(context, "usernameAvailable");
            throw new DibsError("UNAUTHENTICATED", "The argument externalId needs the API key.");
          }
        }
        access.consumeNameQuota(context, [username]);
        const options = hasExternalId ? { holdToken, externalId } : holdToken;
        let result = getMethods(namespace).usernameAvailable(username, options);
        if (namespace)
          result = result.then((availability) => addNamespace(availability, namespace));
        return isAuthenticated ? result : result.then(hideCooldown);
      },
      usernamesAvailable(
        _: unknown,
        { usernames, namespace }: { usernames: string[] } & NamespaceInput,
        context: Context,
      ): Promise<CheckResult[]> {
        const isAuthenticated = access.isAuthenticated(context);
        if (!isAuthenticated)
          assertNamespacePublic(access, context, "usernamesAvailable", publicNamespaces, namespace);
        access.consumeNameQuota(context, usernames);
        let results = getMethods(namespace).usernamesAvailable(usernames);
        if (namespace)
          results = results.then((list) => list.map((item) => addNamespace(item, namespace)));
        return isAuthenticated ? results : results.then(hideCooldowns);
      },
    },
    Availability: {
      suggestions(parent: CheckResult, { first }: { first: number }, context: Context) {
        if (parent.available || first <= 0) return [];
        const requestedCount = Math.min(first, limits.suggestionsPerName);
        const grantedCount = access.consumeSuggestionQuota(context, requestedCount);
        return grantedCount === 0
          ? []
          : getMethods(parent.namespace).suggestions(parent.username, grantedCount);
      },
    },
  };
}
