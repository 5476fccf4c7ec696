import { DatabaseSync } from "node:sqlite";
import { betterAuth } from "better-auth";
import { getMigrations } from "better-auth/db/migration";
import { username } from "better-auth/plugins";

const [packageName, url, apiKey] = process.argv.slice(2);
const { dibsPlugin } = await import(`${packageName}/better-auth`);
const { connectDibs } = await import(`${packageName}/remote`);
const dibs = connectDibs({ url, apiKey });
const options = {
  database: new DatabaseSync(":memory:"),
  baseURL: "http://localhost",
  secret: "a-secret-that-only-the-tests-use-0123456789",
  telemetry: { enabled: false },
  logger: { disabled: true },
  emailAndPassword: { enabled: true },
  plugins: [username(), dibsPlugin({ dibs })],
};
await (await getMigrations(options)).runMigrations();

const { user } = await betterAuth(options).api.signUpEmail({
  body: { name: "Test", email: "test@example.com", password: "a-long-password", username: "Grace" },
});
console.log(JSON.stringify(await dibs.user({ externalId: user.id })));
await dibs.close();
