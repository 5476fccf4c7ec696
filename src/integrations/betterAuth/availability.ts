import type { GenericEndpointContext } from "better-auth";
import { getSessionFromCtx } from "better-auth/api";
import { type Refusal, refusals, toPublicRefusal } from "../../policy/refusal.ts";
import { findAccount, isSameName, type PluginContext } from "./accounts.ts";
import { isValidUsername, throwUnavailable, toStoredValue } from "./usernameRules.ts";

/** The response of `/is-username-available`. */
export interface UsernameAvailability {
  available: boolean;
  refusal: Refusal | null;
  suggestions: string[];
}

const suggestionCount = 3;

/** Names that a write accepts, in the form that it stores. */
async function suggestUsernames(
  { dibs, auth }: PluginContext,
  username: string,
): Promise<string[]> {
  const suggestions = new Set<string>();
  for (const candidate of await dibs.suggestions(username, 10)) {
    const name = await toStoredValue(auth, "username", candidate);
    if (!name || !(await isValidUsername(auth, name))) continue;
    if (name === candidate || (await dibs.usernameAvailable(name)).available) suggestions.add(name);
    if (suggestions.size === suggestionCount) break;
  }
  return [...suggestions];
}

/** Predicts a sign-up or, with a session, a rename. `isUnused` is the username plugin's result. */
export async function checkAvailability(
  context: PluginContext,
  endpoint: GenericEndpointContext,
  isUnused: boolean,
): Promise<UsernameAvailability> {
  const { dibs, auth } = context;
  const username = (await toStoredValue(auth, "username", endpoint.body.username)) ?? "";
  const externalId = (await getSessionFromCtx(endpoint, { disableRefresh: true }))?.user.id;
  const owner = isUnused
    ? null
    : await findAccount(auth.adapter, { field: "username", value: username });
  let refusal: Refusal | null = null;
  if (!owner) {
    const check = dibs.usernameAvailable(
      username,
      externalId === undefined ? null : { externalId },
    );
    ({ refusal } = await check.catch((error: unknown) => throwUnavailable(auth, error)));
  } else if (owner.id !== externalId) refusal = refusals.taken;
  if (!owner && refusal?.code === "TAKEN" && externalId !== undefined) {
    // An attached Dibs does not know whose name it is.
    const account = await findAccount(auth.adapter, { field: "id", value: externalId });
    if (isSameName(username, account?.username)) refusal = null;
  }
  if (!refusal) return { available: true, refusal, suggestions: [] };
  const suggestions = await suggestUsernames(context, username).catch(() => []);
  return { available: false, refusal: toPublicRefusal(refusal), suggestions };
}
