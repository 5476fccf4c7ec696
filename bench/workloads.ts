/** One kind of request. load.lua replaces the @placeholders@ in its query and variables. */
export interface Workload {
  title: string;
  query: string;
  variables: object;
  /** A response without this text fails the run. */
  expectedText: string;
  connectionCount: number;
  requiresApiKey: boolean;
  headers?: Record<string, string>;
  /** Each request has an `X-Forwarded-For` from this many addresses, a third of them IPv6. */
  clientCount?: number;
  /** A constant request rate. Undefined sends each request as soon as a connection is idle. */
  requestsPerSecond?: number;
}

function defineRead(
  title: string,
  query: string,
  variables: object,
  expectedText = '"available":',
): Workload {
  return { title, query, variables, expectedText, connectionCount: 64, requiresApiKey: false };
}

function defineWrite(title: string, query: string, variables: object): Workload {
  return {
    title,
    query,
    variables,
    expectedText: '"refusal":null',
    connectionCount: 256,
    requiresApiKey: true,
  };
}

const checkQuery = "query ($name: String!) { usernameAvailable(username: $name) { available } }";
const createCheckQuery = (field: string): string =>
  checkQuery.replace("available }", `${field} $&`);

const userQuery = "query ($name: String!) { user(username: $name) { id username } }";

/** Dibs allows loopback origins by default. */
export const browserOrigin = "http://localhost:3000";

/** The headers of a cross-origin `fetch` from Chrome. */
const browserHeaders = {
  accept: "application/graphql-response+json, application/json",
  "accept-encoding": "gzip, deflate, br, zstd",
  "accept-language": "en-US,en;q=0.9",
  origin: browserOrigin,
  priority: "u=1, i",
  referer: `${browserOrigin}/`,
  "sec-ch-ua": '"Chromium";v="140", "Not=A?Brand";v="24", "Google Chrome";v="140"',
  "sec-ch-ua-mobile": "?0",
  "sec-ch-ua-platform": '"Windows"',
  "sec-fetch-dest": "empty",
  "sec-fetch-mode": "cors",
  "sec-fetch-site": "same-site",
  "user-agent":
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
};

export const workloads = {
  check: defineRead("Minimal check", checkQuery, { name: "@random@" }),
  browser: {
    ...defineRead("Browser check", checkQuery, { name: "@random@" }),
    headers: browserHeaders,
    clientCount: 50_000,
  },
  inline: defineRead(
    "Inline check",
    '{ usernameAvailable(username: "@random@") { available } }',
    {},
  ),
  // The alias makes each document structurally distinct, which a string literal does not.
  distinctDocument: defineRead(
    "Check with a distinct document",
    checkQuery.replace("usernameAvailable", "@random@: $&"),
    { name: "@random@" },
  ),
  newConnection: {
    ...defineRead("Check on a new connection", checkQuery, { name: "@random@" }),
    headers: { connection: "close" },
  },
  user: {
    ...defineRead("user(username:)", userQuery, { name: "@random@" }, '"user":'),
    requiresApiKey: true,
  },
  userTaken: {
    ...defineRead("user(username:), every name taken", userQuery, { name: "@taken@" }, '"id":'),
    requiresApiKey: true,
  },
  checkWithUsername: defineRead("Check that returns the username", createCheckQuery("username"), {
    name: "@random@",
  }),
  batch: defineRead(
    "100 names a request",
    "query ($names: [String!]!) { usernamesAvailable(usernames: $names) { available } }",
    { names: ["@hundred@"] },
  ),
  suggest: defineRead("Check with suggestions", createCheckQuery("suggestions"), {
    name: "@random@",
  }),
  suggestTaken: defineRead(
    "Check with suggestions, every name taken",
    createCheckQuery("suggestions"),
    { name: "@taken@" },
    '"suggestions":["',
  ),
  register: defineWrite(
    "Register, 256 connections",
    "mutation ($name: String!) { registerUser(username: $name) { user { id } refusal { code } } }",
    { name: "@new@" },
  ),
  hold: defineWrite(
    "Hold, 256 connections",
    "mutation ($name: String!) { holdUsername(username: $name) { hold { token } refusal { code } } }",
    { name: "@new@" },
  ),
  rename: defineWrite(
    "Rename, 256 connections",
    "mutation ($id: ID!, $name: String!) { renameUser(id: $id, newUsername: $name) { user { id } refusal { code } } }",
    { id: "@id@", name: "@new@" },
  ),
} satisfies Record<string, Workload>;
