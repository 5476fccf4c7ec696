import { unescape } from "node:querystring";
import type { Settings } from "./settings.ts";

type Secrets = Partial<
  Pick<Settings, "apiKey" | "previousApiKey" | "adminKey" | "metricsKey" | "databaseUrl">
>;

// Redacting a shorter secret would also alter ordinary words, which would disclose it.
const minSecretLength = 12;

/** Returns a function that redacts secrets in output, in case an error quotes one. */
export function createRedactor(settings: Secrets) {
  const { apiKey, previousApiKey, adminKey, metricsKey, databaseUrl = "" } = settings;
  const url = URL.parse(databaseUrl);
  const password = url?.password ?? "";
  const secrets = [
    apiKey,
    previousApiKey,
    adminKey,
    metricsKey,
    password,
    unescape(password),
    url?.searchParams.get("password"),
  ]
    .filter((secret) => secret != null)
    .filter((secret) => secret.length >= minSecretLength)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]);
  return (output: string): string =>
    secrets
      .reduce((text, secret) => text.replaceAll(secret, "[hidden]"), output)
      .replace(/(postgres(?:ql)?:\/\/[^\s:"]*:)[^\s"]*@/g, "$1[hidden]@");
}
