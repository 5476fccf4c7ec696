import type { Dibs } from "../dibs.ts";
import { DibsError } from "../errors.ts";
import type { Log } from "../log.ts";
import type { Availability } from "../registry/types.ts";
import {
  type AccessControl,
  createAvailabilityResolvers,
  type PublicMethods,
} from "../graphql/availability.ts";
import { createErrorReporter } from "../graphql/errorReporter.ts";

export type EmbeddedResolvers = {
  Query: {
    usernameAvailable(
      parent: unknown,
      args: { username: string; holdToken?: string | null; namespace?: string | null },
    ): Promise<Availability>;
    usernamesAvailable(
      parent: unknown,
      args: { usernames: string[]; namespace?: string | null },
    ): Promise<Availability[]>;
  };
  Availability: {
    suggestions(parent: Availability, args: { first: number }): Promise<string[]> | string[];
  };
};

/** The host applies its own rate limit, and its context is never read. */
const unlimitedAnonymousAccess: AccessControl<void> = {
  isAuthenticated: () => false,
  logMissingKey() {},
  consumeNameQuota() {},
  consumeSuggestionQuota: (_, requestedCount) => requestedCount,
};

export function createEmbeddedResolvers(dibs: Dibs, log: Log): EmbeddedResolvers {
  const reportError = createErrorReporter(log);

  // graphql-js copies `extensions` from whatever is thrown, whichever copy of it the host runs.
  function throwSafeError(error: unknown): never {
    const { message, code } = reportError(error);
    const safeError =
      error instanceof DibsError ? new DibsError(error.code, message) : Error(message);
    throw Object.assign(safeError, { extensions: { code } });
  }

  function getMethods(namespace: string | null | undefined): PublicMethods {
    return namespace ? dibs.namespace(namespace) : dibs;
  }

  const { Query, Availability } = createAvailabilityResolvers(
    getMethods,
    dibs.publicNamespaces,
    unlimitedAnonymousAccess,
  );
  return {
    Availability: {
      suggestions(parent, args) {
        const result = Availability.suggestions(parent, args, undefined);
        return Array.isArray(result) ? result : result.catch(throwSafeError);
      },
    },
    Query: {
      usernameAvailable: (parent, args) =>
        Promise.try(() => Query.usernameAvailable(parent, args, undefined)).catch(throwSafeError),
      usernamesAvailable: (parent, args) =>
        Promise.try(() => Query.usernamesAvailable(parent, args, undefined)).catch(throwSafeError),
    },
  };
}
