import { randomUUID } from "node:crypto";
import { DibsError } from "../errors.ts";
import { createLogThrottle, type Log } from "../log.ts";

/** The setting whose key a request contained. */
export type KeyName = "adminKey" | "apiKey" | "previousApiKey";

export type AuthenticationFailure = "invalidKey" | "missingKey" | "adminKeyRequired";

/** Admits UUIDs and the trace ids of common proxies. */
const requestIdPattern = /^[\w.:;=+/@|-]{1,128}$/;
const maxArgumentLength = 255;

/** The sender of one request. */
export interface Caller {
  readonly keyName: KeyName | undefined;
  readonly hasAuthorizationHeader: boolean;
  /** The rate-limit key: an IPv4 address or an IPv6 /64. */
  readonly client: string;
  /** The X-Request-Id header, until `getRequestId` replaces a missing or invalid one. */
  requestId: unknown;
}

/** The arguments that are logged. An allowlist, so that a token never is. */
export interface AuditedArguments {
  namespace?: string | null;
  id?: string | null;
  externalId?: string | null;
  username?: string | null;
  newUsername?: string | null;
  allowReserved?: boolean | null;
  allowOffPolicy?: boolean | null;
}

interface MutationResult {
  refusal?: { code: string } | null;
  user?: { id: string; username: string } | null;
}

function getRequestId(caller: Caller): unknown {
  const isValid = typeof caller.requestId === "string" && requestIdPattern.test(caller.requestId);
  return isValid ? caller.requestId : (caller.requestId = randomUUID());
}

const truncateArgument = (text?: string | null) => text?.slice(0, maxArgumentLength);

export type AuditLog = ReturnType<typeof createAuditLog>;

export function createAuditLog(log: Log) {
  const countFailure = createLogThrottle();

  function logMutation(
    caller: Caller,
    mutation: string,
    args: AuditedArguments,
    outcome: string,
    user?: MutationResult["user"],
  ): void {
    const entry = {
      requestId: getRequestId(caller),
      key: caller.keyName,
      client: caller.client,
      mutation,
      outcome,
      namespace: truncateArgument(args.namespace),
      userId: user?.id ?? truncateArgument(args.id),
      externalId: truncateArgument(args.externalId),
      username: truncateArgument(args.username ?? args.newUsername) ?? user?.username,
      allowReserved: args.allowReserved || undefined,
      allowOffPolicy: args.allowOffPolicy || undefined,
    };
    log.info(entry, "audit");
  }

  return {
    /** Runs `execute`, and logs one line when it settles. */
    async auditMutation(
      caller: Caller,
      mutation: string,
      args: AuditedArguments,
      execute: () => unknown,
    ): Promise<unknown> {
      let result;
      try {
        result = (await execute()) as MutationResult | boolean;
      } catch (error) {
        const code = error instanceof DibsError ? error.code : "INTERNAL_SERVER_ERROR";
        logMutation(caller, mutation, args, code);
        throw error;
      }
      if (typeof result === "boolean") {
        logMutation(caller, mutation, args, result ? "OK" : "NOT_FOUND");
      } else {
        logMutation(caller, mutation, args, result.refusal?.code ?? "OK", result.user);
      }
      return result;
    },

    /** Throttled for each `reason`, because anyone can cause a failure. `target` is a field or a path. */
    logAuthenticationFailure(caller: Caller, reason: AuthenticationFailure, target: string): void {
      const failures = countFailure(reason);
      if (failures === undefined) return;
      const { keyName: key, client } = caller;
      log.warn(
        { requestId: getRequestId(caller), key, client, reason, target, failures },
        "authentication failed",
      );
    },
  };
}
