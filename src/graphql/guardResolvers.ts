import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { DibsError } from "../errors.ts";
import type { Resolvers } from "../generated/resolvers.ts";
import type { UpdatePolicyInput } from "../registry/policyTypes.ts";
import type { Context } from "./guard.ts";
import { limits } from "./limits.ts";

type Resolve<Result = unknown> = (parent: unknown, args: object, context: Context) => Result;

const countCharacters = (entries: readonly string[] | null | undefined): number =>
  entries?.reduce((sum, entry) => sum + entry.length, 0) ?? 0;

function assertReservedLimit(characterCount: number, action: string): void {
  if (characterCount <= limits.reservedCharacters) return;
  throw new DibsError(
    "BAD_USER_INPUT",
    `A request may ${action} at most ${limits.reservedCharacters} characters of reserved entries. Split it.`,
  );
}

/** A client that has closed its connection may already have retried, and then written a newer value. */
function withConnectionCheck(resolve: Resolve): Resolve {
  async function resolveIfConnected(parent: unknown, args: object, context: Context) {
    // Node reads a request in one poll phase, and the FIN or RST behind it in the next. The first
    // immediate may run before that phase, and the second runs after it.
    await yieldToEventLoop();
    await yieldToEventLoop();
    if (context.socket.writable) return resolve(parent, args, context);
    throw new DibsError("UNAVAILABLE", "The client closed its connection before a mutation began.");
  }
  // Without the API key, `resolve` only throws.
  return (parent, args, context) =>
    (context.isAuthenticated ? resolveIfConnected : resolve)(parent, args, context);
}

/** A variable can be used many times, so the body limit does not bound the arguments. */
function withEntryLimit(resolve: Resolve): Resolve {
  return (parent, args: UpdatePolicyInput, context) => {
    const { usage } = context;
    usage.updatedCharacterCount +=
      countCharacters(args.addReserved) + countCharacters(args.removeReserved);
    assertReservedLimit(usage.updatedCharacterCount, "update");
    return resolve(parent, args, context);
  };
}

/** The list that passes the limit is still returned, so that one list of any length can be read. */
function withListLimit(resolve: Resolve<string[]>): Resolve<string[]> {
  return (parent, args, context) => {
    assertReservedLimit(context.usage.readCharacterCount, "read");
    const entries = resolve(parent, args, context);
    context.usage.readCharacterCount += countCharacters(entries);
    return entries;
  };
}

/** Adds the guards that apply between the fields of one request. */
export function guardResolvers(resolvers: Resolvers): Resolvers {
  const mutations = resolvers.Mutation as Record<string, Resolve>;
  const entries = Object.entries(mutations).map(([field, resolve]) => [
    field,
    withConnectionCheck(field === "updatePolicy" ? withEntryLimit(resolve) : resolve),
  ]);
  const reserved = withListLimit(resolvers.Policy!.reserved as Resolve<string[]>);
  return {
    ...resolvers,
    Mutation: Object.fromEntries(entries),
    Policy: { ...resolvers.Policy, reserved },
  };
}
