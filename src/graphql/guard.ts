import type { RequestPermit } from "../admission/loadShedder.ts";
import { DibsError } from "../errors.ts";
import type { AuditLog, Caller } from "./auditLog.ts";
import type { AccessControl } from "./availability.ts";
import { limits } from "./limits.ts";

export interface Context {
  readonly isAuthenticated: boolean;
  /** True for the admin key, and for an API key if no admin key is set. */
  readonly isAdmin: boolean;
  readonly caller: Caller;
  readonly auditLog: AuditLog;
  readonly permit: RequestPermit;
  /** Not writable once the client has closed the connection. */
  readonly socket: { readonly writable: boolean };
  /** Apollo copies the context, so mutable state is in an object that the copies share. */
  readonly usage: {
    nameCharacterCount: number;
    /** These two count the characters of reserved entries. */
    readCharacterCount: number;
    updatedCharacterCount: number;
    /** If so, the response may hold the only copy of a token or an id. */
    hasMutation: boolean;
  };
}

/** Enforces the per-request limits that depend on argument values. */
export const serverAccessControl: AccessControl<Context> = {
  isAuthenticated: (context) => context.isAuthenticated,

  logMissingKey({ auditLog, caller }, field) {
    // The route has already logged an invalid key.
    if (!caller.hasAuthorizationHeader)
      auditLog.logAuthenticationFailure(caller, "missingKey", field);
  },

  consumeNameQuota({ permit, usage }, usernames) {
    if (permit.names.count + usernames.length > limits.names) {
      throw new DibsError("BAD_USER_INPUT", `A request may check at most ${limits.names} names.`);
    }
    for (const username of usernames) usage.nameCharacterCount += username.length;
    if (usage.nameCharacterCount > limits.nameCharacters) {
      throw new DibsError(
        "BAD_USER_INPUT",
        `The names in a request may have at most ${limits.nameCharacters} characters in all.`,
      );
    }
    permit.acquireNames(usernames.length);
  },

  consumeSuggestionQuota({ permit }, requestedCount) {
    const remainingCount = limits.suggestions - permit.suggestions.count;
    return permit.acquireSuggestions(Math.min(requestedCount, remainingCount));
  },
};
