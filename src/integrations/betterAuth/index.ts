import { hash } from "node:crypto";
import type { AuthContext, BetterAuthPlugin, GenericEndpointContext } from "better-auth";
import { APIError, createAuthMiddleware } from "better-auth/api";
import type { UsernameOptions } from "better-auth/plugins/username";
import { SetupError } from "../../errors.ts";
import { type Refusal, refusals, toPublicRefusal } from "../../policy/refusal.ts";
import type { Account } from "./journal.ts";
import {
  type ChangeRequest,
  createUsernameSync,
  type DibsMethods,
  recoveryIntervalMs,
  type UsernameSync,
} from "./usernameSync.ts";

export interface DibsPluginOptions {
  dibs: DibsMethods;
}

/** The response of `/is-username-available`. */
export interface UsernameAvailability {
  available: boolean;
  refusal: Refusal | null;
  suggestions: string[];
}

const suggestionCount = 3;
const takenCodes = new Set(["TAKEN", "HELD", "LOOKALIKE"]);

function getUsernameOptions({ options }: AuthContext): UsernameOptions {
  const plugin = options.plugins?.find(({ id }) => id === "username");
  if (!plugin) throw new SetupError("dibsPlugin requires Better Auth's username plugin.");
  return plugin.options ?? {};
}

/** The username plugin's rule, which may be stricter than the policy of Dibs. */
async function isValidUsername(username: string, options: UsernameOptions): Promise<boolean> {
  const { minUsernameLength = 3, maxUsernameLength = 30, usernameValidator } = options;
  if (username.length < minUsernameLength || username.length > maxUsernameLength) return false;
  return usernameValidator ? usernameValidator(username) : /^[\w.]+$/.test(username);
}

/** Better Auth does not tell an update hook which account it updates. */
function getUpdatedAccountId(endpoint: GenericEndpointContext | null): string | undefined {
  if (endpoint?.path === "/admin/update-user") return String(endpoint.body.userId);
  return endpoint?.path === "/update-user" ? endpoint.context.session?.user.id : undefined;
}

/** Keeps the usernames of Better Auth's accounts in Dibs. Use it beside the username plugin. */
export function dibsPlugin({ dibs }: DibsPluginOptions): BetterAuthPlugin {
  let sync: UsernameSync;
  let context: AuthContext;

  function throwUnavailable(error: unknown): never {
    context.logger.error("Could not reach Dibs.", error);
    const message = "Usernames cannot be checked right now. Try again shortly.";
    throw new APIError("SERVICE_UNAVAILABLE", { code: "USERNAME_SERVICE_UNAVAILABLE", message });
  }

  async function beginChange(change: ChangeRequest): Promise<void> {
    const result = await sync.beginChange(change).catch(throwUnavailable);
    if (!result) return;
    const refusal = toPublicRefusal(result);
    const code = takenCodes.has(refusal.code) ? "USERNAME_IS_ALREADY_TAKEN" : "INVALID_USERNAME";
    throw new APIError("BAD_REQUEST", { code, message: refusal.message, refusal });
  }

  async function beginCreate(
    { email, username }: Account,
    endpoint: GenericEndpointContext | null,
  ): Promise<void> {
    if (!username) return;
    const holder = `sign-up:${hash("sha256", email, "base64url")}`;
    const selector = { field: "email", value: email } as const;
    await beginChange({ selector, username, holder, request: endpoint?.context });
  }

  async function beginUpdate(
    { username }: Record<string, unknown> & Pick<Account, "username">,
    endpoint: GenericEndpointContext | null,
  ): Promise<void> {
    const id = getUpdatedAccountId(endpoint);
    if (username === undefined || (!username && !id)) return;
    const { usernameNormalization: normalize = (name) => name.toLowerCase() } =
      getUsernameOptions(context);
    const storedName = username && normalize ? normalize(username) : username;
    await beginChange({
      selector: id ? { field: "id", value: id } : { field: "username", value: storedName! },
      username: storedName || undefined,
      holder: id,
      request: endpoint?.context,
    });
  }

  async function beginDelete(
    { id, username }: Account,
    endpoint: GenericEndpointContext | null,
  ): Promise<void> {
    if (!username) return;
    await beginChange({ selector: { field: "id", value: id }, request: endpoint?.context });
  }

  async function checkUsername(username: string, isUnused: boolean): Promise<UsernameAvailability> {
    const result = await dibs.usernameAvailable(username).catch(throwUnavailable);
    const refusal = result.refusal ?? (isUnused ? null : refusals.taken);
    if (!refusal) return { available: true, refusal, suggestions: [] };
    const options = getUsernameOptions(context);
    const suggestions: string[] = [];
    for (const candidate of await dibs.suggestions(username, 10).catch(() => [])) {
      if (suggestions.length === suggestionCount) break;
      if (await isValidUsername(candidate, options)) suggestions.push(candidate);
    }
    return { available: false, refusal: toPublicRefusal(refusal), suggestions };
  }

  const after = async (account: Account): Promise<void> => sync.completeAccount(account);

  return {
    id: "dibs",
    init(authContext) {
      context = authContext;
      getUsernameOptions(context);
      const { secondaryStorage, verification } = context.options;
      if (secondaryStorage && !verification?.storeInDatabase) {
        throw new SetupError(
          "With secondaryStorage, dibsPlugin requires verification.storeInDatabase.",
        );
      }
      sync = createUsernameSync(dibs, context);
      setInterval(() => void sync.recoverIfDue(), recoveryIntervalMs).unref();
      const user = {
        create: { before: beginCreate, after },
        update: { before: beginUpdate, after },
        delete: { before: beginDelete, after: ({ id, email }: Account) => after({ id, email }) },
      };
      return { options: { databaseHooks: { user } } };
    },
    hooks: {
      // A serverless host runs no timers, so requests also start recovery.
      before: [{ matcher: () => true, handler: createAuthMiddleware(() => sync.recoverIfDue()) }],
      after: [
        {
          matcher: () => true,
          handler: createAuthMiddleware((endpoint) => sync.completeRequest(endpoint.context)),
        },
        {
          matcher: ({ path }) => path === "/is-username-available",
          handler: createAuthMiddleware(async (endpoint) => {
            const { available } = endpoint.context.returned as { available?: boolean };
            // The username plugin rejected the name's format.
            if (available === undefined) return;
            return endpoint.json(await checkUsername(endpoint.body.username, available));
          }),
        },
      ],
    },
  };
}
