import type { Dibs } from "../dibs.ts";
import { DibsError } from "../errors.ts";
import type {
  MutationResolvers,
  PolicyResolvers,
  QueryResolvers,
  Resolvers,
} from "../generated/resolvers.ts";
import type { AuditedArguments } from "./auditLog.ts";
import { assertNamespacePublic, createAvailabilityResolvers } from "./availability.ts";
import { type Context, serverAccessControl } from "./guard.ts";
import { printSubgraphSchema } from "./publicSchema.ts";
import { Count, DateTime } from "./scalars.ts";

type Resolve = (parent: unknown, args: AuditedArguments, context: Context) => unknown;

/** The fields that need `DIBS_ADMIN_KEY`, if it is set. */
const adminFields = new Set([
  "users",
  "updatePolicy",
  "releaseUsername",
  "reconcile",
  "reconfigureFilter",
]);

function withAdminCheck(field: string, resolve: Resolve): Resolve {
  return (parent, args, context) => {
    if (context.isAdmin) return resolve(parent, args, context);
    context.auditLog.logAuthenticationFailure(context.caller, "adminKeyRequired", field);
    throw new DibsError(
      "FORBIDDEN",
      `${field} needs the server's DIBS_ADMIN_KEY, not the API key.`,
    );
  };
}

function withAudit(field: string, resolve: Resolve): Resolve {
  return (parent, args, context) => {
    context.usage.hasMutation = true;
    const execute = () => resolve(parent, args, context);
    return context.auditLog.auditMutation(context.caller, field, args, execute);
  };
}

/** `apiKeyHint` is a sentence that states where to find the API key. */
export function createResolvers(dibs: Dibs, apiKeyHint: string): Resolvers {
  /** Default deny, so that only the fields of `publicResolvers` are public. */
  function withAuthentication<Fields extends object>(
    fields: Fields,
    { isMutation = false } = {},
  ): Fields {
    const entries = Object.entries(fields).map(([field, resolve]: [string, Resolve]) => {
      const message = `${field} needs the API key, sent as the header "Authorization: Bearer KEY". In the playground, paste it into the "API key" field at the top. ${apiKeyHint}`;
      const resolveAuthorized = adminFields.has(field) ? withAdminCheck(field, resolve) : resolve;
      const resolveAudited = isMutation ? withAudit(field, resolveAuthorized) : resolveAuthorized;
      const resolveAuthenticated: Resolve = (parent, args, context) => {
        if (context.isAuthenticated) return resolveAudited(parent, args, context);
        serverAccessControl.logMissingKey(context, field);
        const prefix = context.caller.hasAuthorizationHeader
          ? "The Authorization header has no valid key. "
          : "";
        throw new DibsError("UNAUTHENTICATED", prefix + message);
      };
      return [field, resolveAuthenticated];
    });
    return Object.fromEntries(entries) as Fields;
  }

  const { publicNamespaces } = dibs;
  const subgraphSdl = printSubgraphSchema(publicNamespaces);
  const getMethods = (namespace: string | null | undefined) =>
    namespace ? dibs.namespace(namespace) : dibs;
  const publicResolvers = createAvailabilityResolvers(
    getMethods,
    publicNamespaces,
    serverAccessControl,
  );
  type PublicField = keyof typeof publicResolvers.Query | "policy" | "_service";

  return {
    ...publicResolvers,
    Count,
    DateTime,

    Query: {
      ...publicResolvers.Query,
      policy(_, { namespace }, context) {
        if (!context.isAuthenticated)
          assertNamespacePublic(
            serverAccessControl,
            context,
            "policy",
            publicNamespaces,
            namespace,
          );
        return dibs.policy(namespace);
      },
      _service() {
        if (publicNamespaces !== "none") return { sdl: subgraphSdl };
        // A gateway that sends the API key would expose the checks to its anonymous clients.
        throw new DibsError(
          "FORBIDDEN",
          'The subgraph has no public field, because DIBS_PUBLIC_NAMESPACES is "none".',
        );
      },
      ...withAuthentication<Omit<Required<QueryResolvers>, PublicField>>({
        suggestions: (_, { username, first, namespace }) =>
          getMethods(namespace).suggestions(username, first),
        user: (_, selector) => dibs.user(selector),
        users: (_, page) => dibs.users(page),
        checkCounts: () => dibs.checkCounts(),
        filter: () => dibs.filter(),
        explain: (_, { username, namespace }) => getMethods(namespace).explain(username),
      }),
    },

    Mutation: withAuthentication<Required<MutationResolvers>>(
      {
        registerUser: (_, input) => dibs.registerUser(input),
        deleteUser: (_, selector) => dibs.deleteUser(selector),
        renameUser: (_, input) => dibs.renameUser(input),
        setUsername: (_, input) => dibs.setUsername(input),
        holdUsername: (_, input) => dibs.holdUsername(input),
        releaseHold: (_, { token }) => dibs.releaseHold(token),
        releaseUsername: (_, { username, namespace }) => dibs.releaseUsername(username, namespace),
        updatePolicy: (_, input) => dibs.updatePolicy(input),
        reconcile: () => dibs.reconcile(),
        reconfigureFilter: (_, size) => dibs.reconfigureFilter(size),
      },
      { isMutation: true },
    ),

    Policy: withAuthentication<PolicyResolvers>({ reserved: ({ reserved }) => reserved }),

    UserConnection: {
      edges: ({ nodes }) => nodes.map((node) => ({ cursor: node.id, node })),
      pageInfo: ({ nodes, pageInfo }) => ({
        ...pageInfo,
        hasPreviousPage: false,
        startCursor: nodes[0]?.id ?? null,
      }),
    },
  };
}
