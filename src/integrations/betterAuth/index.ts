import type { AuthContext, BetterAuthPlugin, DBAdapter } from "better-auth";
import { createAuthEndpoint, createAuthMiddleware } from "better-auth/api";
import { SetupError } from "../../errors.ts";
import type { DibsMethods } from "./accounts.ts";
import { markWrite, observeAccountWrites } from "./accountWrites.ts";
import { checkAvailability, type UsernameAvailability } from "./availability.ts";
import { createChangeTracker } from "./changeTracker.ts";
import { type SyncReport, syncUsernames } from "./syncUsernames.ts";
import { waitOrDetach } from "./timeouts.ts";
import { getUsernameOptions } from "./usernameRules.ts";
import { createSignUpGuard, createWriteGuard, type GuardContext } from "./writeGuard.ts";

export type { SyncReport, UsernameAvailability };

export interface DibsPluginOptions {
  dibs: DibsMethods;
}

type Endpoint = NonNullable<BetterAuthPlugin["endpoints"]>[string];

export interface DibsPlugin extends Pick<BetterAuthPlugin, "id" | "hooks"> {
  id: "dibs";
  init(context: AuthContext): { options: Pick<AuthContext["options"], "databaseHooks"> };
  endpoints: {
    syncUsernames: (() => Promise<SyncReport>) & Endpoint;
    /**
     * Only a type, which is merged with the username plugin's. TypeScript tries an overload first if
     * it has a parameter of a literal type.
     */
    isUsernameAvailable: ((
      request: {
        body: { username: string };
        headers?: ConstructorParameters<typeof Headers>[0];
        asResponse?: false;
        returnHeaders?: false;
        returnStatus?: false;
      },
      _precedence?: null,
    ) => Promise<UsernameAvailability>) &
      Endpoint;
  };
}

interface Instance extends GuardContext {
  createTransactionMethod: ReturnType<typeof observeAccountWrites>;
}

/** Recovery continues in the background, since an unrelated request must not wait for Dibs. */
const recoveryWaitMs = 250;

/** Keeps the usernames of Better Auth's accounts in Dibs. Use it beside the username plugin. */
export function dibsPlugin({ dibs }: DibsPluginOptions): DibsPlugin {
  // Several `betterAuth()` calls can share one plugin. Each request has its own copy of the context.
  const instances = new WeakMap<AuthContext["tables"], Instance>();
  const getInstance = ({ context }: { context: AuthContext }) => instances.get(context.tables)!;

  // A serverless host runs no timers, so requests start recovery.
  const recoverIfDue = createAuthMiddleware(async (endpoint) => {
    const { tracker, auth } = getInstance(endpoint);
    if (tracker.isRecoveryDue()) await waitOrDetach(auth, tracker.recover(), recoveryWaitMs);
  });

  // A hold made in this hook would remain if a later one threw, so the endpoint's transaction makes it.
  const guardSignUp = createAuthMiddleware(async (endpoint) => {
    const instance = getInstance(endpoint);
    const { adapter, options } = endpoint.context;
    if (!options.emailAndPassword?.enabled || options.emailAndPassword.disableSignUp) return;
    const transaction: DBAdapter["transaction"] = instance.createTransactionMethod(() => {
      endpoint.context.adapter = adapter;
      return createSignUpGuard(instance, endpoint.body);
    });
    endpoint.context.adapter = { ...adapter, transaction };
  });

  const extendAvailability = createAuthMiddleware(async (endpoint) => {
    const { available } = endpoint.context.returned as { available?: boolean };
    // The username plugin rejected the name's format.
    if (available === undefined) return;
    return endpoint.json(await checkAvailability(getInstance(endpoint), endpoint, available));
  });

  const endpoints = {
    syncUsernames: createAuthEndpoint(
      { method: "POST", metadata: { SERVER_ONLY: true } },
      async (endpoint) => {
        const instance = getInstance(endpoint);
        await instance.tracker.recover();
        return syncUsernames(instance);
      },
    ),
  };

  return {
    id: "dibs",
    init(auth) {
      getUsernameOptions(auth);
      const { secondaryStorage, verification } = auth.options;
      if (secondaryStorage && !verification?.storeInDatabase) {
        throw new SetupError(
          "With secondaryStorage, dibsPlugin requires verification.storeInDatabase.",
        );
      }
      const context: GuardContext = {
        dibs,
        auth,
        tracker: createChangeTracker({ dibs, auth }),
      };
      const createTransactionMethod = observeAccountWrites(auth.adapter, () =>
        createWriteGuard(context),
      );
      instances.set(auth.tables, { ...context, createTransactionMethod });
      const user = { create: { before: markWrite }, update: { before: markWrite } };
      return { options: { databaseHooks: { user } } };
    },
    endpoints: endpoints as unknown as DibsPlugin["endpoints"],
    hooks: {
      before: [
        { matcher: () => true, handler: recoverIfDue },
        { matcher: ({ path }) => path === "/sign-up/email", handler: guardSignUp },
      ],
      after: [
        { matcher: ({ path }) => path === "/is-username-available", handler: extendAvailability },
      ],
    },
  };
}
