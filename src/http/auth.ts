import { timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import type { Caller, KeyName } from "../graphql/auditLog.ts";

const scheme = /^bearer +/i;

/**
 * Returns a function that finds the name of the first of `keys` that an Authorization header
 * contains. The time of each comparison does not depend on the key.
 */
export function createKeyIdentifier<Name extends string>(keys: Record<Name, string | undefined>) {
  const candidates = Object.entries<string | undefined>(keys).flatMap(([name, key]) =>
    key ? { name: name as Name, expected: Buffer.from(key) } : [],
  );

  return (authorization: string | undefined): Name | undefined => {
    if (authorization === undefined || !scheme.test(authorization)) return undefined;
    // Node reads a header as Latin-1, so this recovers the bytes that were sent.
    const actual = Buffer.from(authorization.replace(scheme, ""), "latin1");
    return candidates.find(({ expected }) => {
      const isSameLength = actual.length === expected.length;
      return timingSafeEqual(isSameLength ? actual : expected, expected) && isSameLength;
    })?.name;
  };
}

type Keys = Record<KeyName, string | undefined>;

export type Authenticator = ReturnType<typeof createAuthenticator>;

export function createAuthenticator({ adminKey, apiKey, previousApiKey }: Keys) {
  return {
    // The admin key is first, in case it is also one of the others.
    identifyKey: createKeyIdentifier({ adminKey, apiKey, previousApiKey }),
    isAdminKey: (keyName: KeyName | undefined) =>
      adminKey ? keyName === "adminKey" : keyName !== undefined,
  };
}

export function createCaller(
  headers: IncomingHttpHeaders,
  keyName: KeyName | undefined,
  client: string,
): Caller {
  const hasAuthorizationHeader = headers.authorization !== undefined;
  return { keyName, hasAuthorizationHeader, client, requestId: headers["x-request-id"] };
}
