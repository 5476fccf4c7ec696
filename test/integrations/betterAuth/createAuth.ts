import { betterAuth } from "better-auth";
import { getMigrations } from "better-auth/db/migration";
import { admin, username } from "better-auth/plugins";
import { dibsPlugin } from "../../../src/integrations/betterAuth/index.ts";

export const password = "a-long-password";

export const emailAndPassword = {
  enabled: true,
  // The default hash takes 100 ms.
  password: {
    hash: async (text) => text,
    verify: async (input) => input.hash === input.password,
  },
};

/** Better Auth with migrated tables in `database`, a driver connection or an adapter. */
export async function createAuth(dibs, database, options = {}) {
  const config = {
    database,
    baseURL: "http://localhost",
    secret: "a-secret-that-only-the-tests-use-0123456789",
    telemetry: { enabled: false },
    logger: { disabled: true },
    emailAndPassword,
    user: { deleteUser: { enabled: true } },
    plugins: [username(), admin(), dibsPlugin({ dibs })],
    ...options,
  };
  if (typeof database !== "function") await (await getMigrations(config)).runMigrations();
  const auth = betterAuth(config);

  /** Sends a GET if there is no `body`. */
  async function sendRequest(path, body, cookie = "") {
    const headers = { "content-type": "application/json", origin: config.baseURL, cookie };
    const init = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
    const response = await auth.handler(new Request(`${config.baseURL}/api/auth${path}`, init));
    const cookies = response.headers.getSetCookie().map((value) => value.split(";")[0]);
    const text = await response.text();
    return { status: response.status, body: text && JSON.parse(text), cookie: cookies.join("; ") };
  }

  const signUp = (name, email = `${name}@example.com`) =>
    sendRequest("/sign-up/email", { name: "Test", email, password, username: name });
  return {
    auth,
    post: sendRequest,
    get: (path, cookie) => sendRequest(path, undefined, cookie),
    signUp,
  };
}
