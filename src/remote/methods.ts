import DataLoader from "dataloader";
import { DibsError } from "../errors.ts";
import * as operations from "../generated/remoteOperations.ts";
import type { PolicyDescription } from "../registry/policyTypes.ts";
import type { Availability } from "../registry/types.ts";
import type { Execute } from "./executor.ts";
import type { RemoteDibs } from "./types.ts";
import { createUserWrites } from "./userWrites.ts";

/** Together these keep a batch below the server's body limit, even if JSON escapes every character. */
const maxBatchSize = 256;
const maxBatchedUsernameLength = 64;
/** A rebuild scans the whole table. */
const rebuildOptions = { minTimeoutMs: 600_000 };

/** A name that could make the request fail must not share one with other callers' names. */
function isBatchable(username: unknown): boolean {
  return typeof username === "string" && username.length <= maxBatchedUsernameLength;
}

/** To add a method, add its operation to operations.graphql and one entry here. */
export function createMethods(
  execute: Execute,
): Omit<RemoteDibs, "namespace" | "isReady" | "close"> {
  async function checkUsernames(usernames: readonly string[]): Promise<Availability[]> {
    // GraphQL would coerce one string to a list.
    if (!Array.isArray(usernames)) {
      throw new DibsError("BAD_USER_INPUT", "usernames must be a list of strings.");
    }
    return execute(operations.UsernamesAvailableDocument, { usernames });
  }

  // setImmediate also batches the checks of separate incoming requests in one event-loop iteration.
  const checkLoader = new DataLoader(checkUsernames, {
    cache: false,
    maxBatchSize,
    batchScheduleFn: (dispatchBatch) => setImmediate(dispatchBatch),
  });

  return {
    usernameAvailable(username, options) {
      if (!options && isBatchable(username)) return checkLoader.load(username);
      const variables = typeof options === "string" ? { holdToken: options } : options;
      return execute(operations.UsernameAvailableDocument, {
        holdToken: variables?.holdToken,
        externalId: variables?.externalId,
        username,
      });
    },
    usernamesAvailable: checkUsernames,
    suggestions: (username, first) => execute(operations.SuggestionsDocument, { username, first }),
    user: (selector) => execute(operations.UserDocument, selector),
    users: (page = {}) => execute(operations.UsersDocument, page),
    policy: (namespace) =>
      execute(operations.PolicyDocument, { namespace }) as Promise<PolicyDescription>,
    checkCounts: () => execute(operations.CheckCountsDocument, {}),
    filter: () => execute(operations.FilterDocument, {}),
    explain: (username) => execute(operations.ExplainDocument, { username }),

    ...createUserWrites(execute),
    // Repeated, these would report NOT_FOUND or false for a write that succeeded.
    deleteUser: (selector) => execute(operations.DeleteUserDocument, selector),
    releaseHold: (token) => execute(operations.ReleaseHoldDocument, { token }),
    releaseUsername: (username, namespace) =>
      execute(operations.ReleaseUsernameDocument, { username, namespace }),
    // A delayed first attempt would invalidate the token that a retry returned.
    holdUsername: (input) => execute(operations.HoldUsernameDocument, input),
    // A retry could undo another client's later update.
    updatePolicy: (input) =>
      execute(operations.UpdatePolicyDocument, input) as Promise<PolicyDescription>,
    reconcile: () => execute(operations.ReconcileDocument, {}, rebuildOptions),
    reconfigureFilter: (size) =>
      execute(operations.ReconfigureFilterDocument, size, rebuildOptions),
  };
}
