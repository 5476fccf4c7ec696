import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { checkQuery, getErrorCode, startTestServer, apiKeyHeaders } from "../http/serve.ts";

/** Two servers that are sent the same requests. A unique comment keeps one on the Apollo executor. */
async function startServerPair(options = {}) {
  const [apolloServer, jitServer] = [
    await startTestServer(options),
    await startTestServer(options),
  ];
  let sentCount = 0;

  async function expectSameResponse(query, call) {
    const expected = await call(apolloServer, `${query}\n# ${sentCount++}`);
    expect({ query, ...(await call(jitServer, query)) }).toEqual({ query, ...expected });
    return expected;
  }
  const post = (query, variables?, headers?) =>
    expectSameResponse(query, (server, text) => server.post(text, variables, headers));

  /** Sends a request until it has run compiled, and returns the last response. */
  async function postUntilCompiled(query, variables?, headers?) {
    await post(query, variables, headers);
    const before = await jitServer.getCompiledRequestCount();
    const response = await post(query, variables, headers);
    expect(await apolloServer.getCompiledRequestCount()).toBe(0);
    expect(await jitServer.getCompiledRequestCount()).toBe(before + 1);
    return response;
  }
  return { apolloServer, jitServer, expectSameResponse, post, postUntilCompiled };
}

const everyCheckField =
  "__typename username available answeredBy refusal { code message } suggestions(first: 0)";

test("both executors execute checks identically", async () => {
  const { post, postUntilCompiled } = await startServerPair();
  await post(`mutation { registerUser(username: "Taken") { created } }`, {}, apiKeyHeaders);
  const names = ["free", "TAKEN", "admin", "x", " spaced ", 'q"\\\n\u2028', "名前", "\ud800"];
  const one = `query($name: String!) { usernameAvailable(username: $name) { ${everyCheckField} } }`;
  const many = `query($names: [String!]!) { usernamesAvailable(usernames: $names) { ${everyCheckField} } }`;

  for (const name of names) await postUntilCompiled(one, { name });
  for (const list of [names, [], "alone"]) await postUntilCompiled(many, { names: list });
});

test("both executors run mutations in the order written", async () => {
  const { postUntilCompiled } = await startServerPair();
  const { data } = await postUntilCompiled(
    `mutation {
      a: registerUser(username: "ada", externalId: "1") { created user { id username } }
      b: registerUser(username: "ADA") { created refusal { code } }
      c: renameUser(externalId: "1", newUsername: "lovelace") { user { username } }
      d: releaseHold(token: "none")
      e: deleteUser(username: "ada") { refusal { code } }
      f: deleteUser(username: "lovelace") { user { username } }
    }`,
    {},
    apiKeyHeaders,
  );
  expect(data).toMatchObject({
    a: { created: true },
    b: { refusal: { code: "TAKEN" } },
    e: { refusal: { code: "NOT_FOUND" } },
    f: { user: { username: "lovelace" } },
  });
});

test("a skipped selection does not move a mutation forward", async () => {
  const { post } = await startServerPair();
  const query = `mutation($early: Boolean!) {
    deleteUser(username: "ada") @include(if: $early) { user { username } }
    registerUser(username: "ada") { created }
    deleteUser(username: "ada") { user { username } }
  }`;
  for (let run = 0; run < 3; run++) {
    const { data } = await post(query, { early: false }, apiKeyHeaders);
    expect(data.deleteUser.user).toEqual({ username: "ada" });
  }
});

test("both executors stop at a mutation that fails", async () => {
  const { apolloServer, jitServer, postUntilCompiled } = await startServerPair();
  const response = await postUntilCompiled(
    `mutation {
      a: registerUser(username: "before") { created }
      b: deleteUser { user { id } }
      c: registerUser(username: "after") { created }
    }`,
    {},
    apiKeyHeaders,
  );
  expect(response).toMatchObject({ data: null, errors: [{ path: ["b"] }] });
  for (const { dibs } of [apolloServer, jitServer]) {
    expect((await dibs.users()).nodes.map((user) => user.username)).toEqual(["before"]);
  }
});

test.each([
  ["a nullable field", `{ filter { keys } usernameAvailable(username: "ada") { available } }`],
  ["several nullable fields", `{ user(id: 1) { id } b: user { id } filter { inUse } }`],
  [
    "several required fields",
    `{ users(first: 0) { nodes { id } } b: users(first: -1) { nodes { id } } }`,
  ],
  ["both kinds", `{ user { id } users(first: 0) { nodes { id } } b: user { id } }`],
  ["a mutation", `mutation { a: deleteUser { user { id } } b: deleteUser { user { id } } }`],
])("both executors report errors in %s identically", async (_, query) => {
  const { postUntilCompiled } = await startServerPair();
  expect((await postUntilCompiled(query)).errors).toBeDefined();
  await postUntilCompiled(query.replace("keys", "inUse"), {}, apiKeyHeaders);
});

test("both executors refuse over the rate limit identically", async () => {
  const { apolloServer, jitServer, post } = await startServerPair({ rateLimit: 5 });
  const query = `{ a: usernameAvailable(username: "a") { available } b: usernameAvailable(username: "b") { available } }`;
  await post(query);
  await post(query);
  // The two rate-limit windows started at different times.
  const omitRetryAfter = (response) => JSON.stringify(response).replaceAll(/\b(5\d|60)\b/g, "");
  const expected = await apolloServer.post(`${query} `);
  expect(expected.status).toBe(429);
  expect(omitRetryAfter(await jitServer.post(query))).toBe(omitRetryAfter(expected));
  expect(await jitServer.getCompiledRequestCount()).toBe(2);
});

test("both executors coerce valid and invalid variables identically", async () => {
  const { post, postUntilCompiled } = await startServerPair();
  const query = `query($name: String!, $names: [String!] = ["ada"], $first: Int = 1, $id: ID = 1, $on: Boolean = true, $constructor: String) {
    usernameAvailable(username: $name, holdToken: $constructor) { username suggestions(first: $first) }
    usernamesAvailable(usernames: $names) { username available @include(if: $on) }
    user(id: $id) @include(if: $on) { id }
  }`;
  const validVariables = {
    name: "free",
    names: ["a"],
    first: 2,
    id: 7,
    on: true,
    constructor: "token",
  };
  await postUntilCompiled(query, validVariables, apiKeyHeaders);

  const values = [
    undefined,
    null,
    "text",
    1.5,
    3,
    2 ** 40,
    false,
    [],
    ["a"],
    ["a", null],
    [[]],
    {},
  ];
  for (const name of Object.keys(validVariables)) {
    for (const value of values)
      await post(query, { ...validVariables, [name]: value }, apiKeyHeaders);
  }
  expect((await post(query, null, apiKeyHeaders)).status).toBe(400);
});

test("a null for a required argument is a client error, also in a repeated operation", async () => {
  const query = `query($name: String = "ada") { usernameAvailable(username: $name) { available } }`;
  const { post, logEntries } = await startTestServer();
  for (let attempt = 0; attempt < 3; attempt++) {
    expect(getErrorCode(await post(query, { name: null }))).toBe("BAD_USER_INPUT");
  }
  expect(logEntries).toEqual([]);
});

test.each([
  `query($v: Boolean = true) { __typename @include(if: $v) }`,
  `query($v: Boolean = false) { ... @skip(if: $v) { __typename } }`,
  `query($v: Boolean = true) { ...F @include(if: $v) } fragment F on Query { __typename }`,
  `query($v: Boolean = true) { policy { minLength @include(if: $v) } }`,
  `mutation($v: Boolean = true) { releaseHold(token: "none") @include(if: $v) }`,
  `query($v: Int) { usernameAvailable(username: "free") { suggestions(first: $v) } }`,
  `query($v: String = "ada") { usernamesAvailable(usernames: [$v]) { available } }`,
])("a null variable is the same client error on both executors in %s", async (query) => {
  const { jitServer, post, postUntilCompiled } = await startServerPair();
  await postUntilCompiled(query, {}, apiKeyHeaders);
  const response = await post(query, { v: null });
  expect(getErrorCode(response)).toBe("BAD_USER_INPUT");
  expect(response.errors[0].message).toContain('"$v"');
  expect(jitServer.logEntries.filter((entry) => "err" in entry)).toEqual([]);
});

test("a null for an optional argument runs compiled", async () => {
  const { postUntilCompiled } = await startServerPair();
  const query = `query($v: String = "a") { usernameAvailable(username: "ada", holdToken: $v) { available } }`;
  expect((await postUntilCompiled(query, { v: null })).errors).toBeUndefined();
});

test("both executors coerce Count arguments identically", async () => {
  const { post, postUntilCompiled } = await startServerPair();
  const query = `mutation($capacity: Count) { reconfigureFilter(capacity: $capacity) { inUse } }`;
  await postUntilCompiled(query, { capacity: 200_000 }, apiKeyHeaders);
  for (const capacity of [-1, 1.5, "7.5", "", "1e3", String(2 ** 53), 2 ** 53]) {
    expect((await post(query, { capacity }, apiKeyHeaders)).status).toBe(400);
  }
});

test("both executors agree on random uses of @skip, @include and fragments", async () => {
  const { jitServer, post } = await startServerPair();
  const directive = fc.constantFrom(
    "",
    "@skip(if: $a)",
    "@include(if: $a)",
    "@include(if: $b)",
    "@skip(if: $a) @include(if: $b)",
    "@skip(if: true)",
  );
  const generateSelectionSet = (...selections) =>
    fc
      .uniqueArray(fc.tuple(fc.oneof(...selections), directive), {
        selector: ([[head]]) => head,
        minLength: 1,
        maxLength: 3,
      })
      .map((picked) => picked.map(([[head, tail = ""], mark]) => `${head} ${mark} ${tail}`))
      .map((parts) => `{ ${parts.join(" ")} }`);
  const generateLeaf = (...names) => fc.constantFrom(...names.map((name) => [name]));
  const generateNested = (head, set) => set.map((tail) => [head, tail]);
  const fields = [
    generateLeaf("username", "available", "__typename", "suggestions(first: 0)"),
    generateNested("refusal", generateSelectionSet(generateLeaf("code", "message"))),
  ];
  const availability = generateSelectionSet(
    ...fields,
    generateLeaf("...F"),
    generateNested("...", generateSelectionSet(...fields)),
  );
  const roots = [
    generateNested('usernameAvailable(username: "admin")', availability),
    generateNested('usernamesAvailable(usernames: ["x", "free"])', availability),
    generateNested("filter", generateSelectionSet(generateLeaf("inUse"))),
  ];
  const documents = fc
    .tuple(
      generateSelectionSet(
        ...roots,
        generateNested("... on Query", generateSelectionSet(...roots)),
      ),
      generateSelectionSet(...fields),
    )
    .map(([root, fragment]) => {
      // Validation requires every variable and fragment to be used.
      const uses = `unused: usernameAvailable(username: "") @skip(if: true) { ...F @skip(if: $a) @include(if: $b) }`;
      const body = `${root.slice(0, -1)} ${uses} }`;
      return `query($a: Boolean!, $b: Boolean!) ${body} fragment F on Availability ${fragment}`;
    });

  const samples = new Set(await fc.sample(documents, { seed: 20270105, numRuns: 100 }));
  for (const query of samples) {
    for (const bits of [0, 0, 1, 2, 3]) {
      expect((await post(query, { a: (bits & 1) > 0, b: (bits & 2) > 0 })).status).toBe(200);
    }
  }
  expect(await jitServer.getCompiledRequestCount()).toBeGreaterThan(samples.size);
});

describe("with documents that differ only in string literals", () => {
  const createCheck = (literal) => `{ usernameAvailable(username: ${literal}) { username } }`;

  test("every document after the first runs compiled", async () => {
    const { jitServer, post } = await startServerPair();
    for (const name of ["ada", "grace", "", "a\\u0062c"]) await post(createCheck(`"${name}"`));
    expect(await jitServer.getCompiledRequestCount()).toBe(3);
  });

  test("a mutation that runs compiled writes its own literal", async () => {
    const { jitServer, post } = await startServerPair();
    for (const name of ["ada", "grace"]) {
      await post(`mutation { registerUser(username: "${name}") { created } }`, {}, apiKeyHeaders);
    }
    const { nodes } = await jitServer.dibs.users();
    expect(nodes.map((user) => user.username)).toEqual(["ada", "grace"]);
    expect(await jitServer.getCompiledRequestCount()).toBe(1);
  });

  test("a request's variables cannot replace a literal", async () => {
    const { post } = await startServerPair();
    await post(createCheck('"ada"'));
    const { data } = await post(createCheck('"grace"'), { __literal0: "other" });
    expect(data.usernameAvailable.username).toBe("grace");
  });

  test("a repeated document that cannot share an operation runs compiled", async () => {
    const { postUntilCompiled } = await startServerPair();
    const field = 'usernameAvailable(username: "ada") { available }';
    await postUntilCompiled(`{ ${field} ${field} }`);
  });

  test("a custom scalar validates each literal", async () => {
    const { post } = await startServerPair();
    const reconfigure = (capacity) =>
      post(`mutation { reconfigureFilter(capacity: "${capacity}") { inUse } }`, {}, apiKeyHeaders);
    for (const capacity of ["200000", "300000"]) await reconfigure(capacity);
    expect(getErrorCode(await reconfigure("7.5"))).toBe("GRAPHQL_VALIDATION_FAILED");
  });

  test("each name is charged to the rate limit", async () => {
    const { jitServer } = await startServerPair({ rateLimit: 7 });
    const statuses = [];
    for (const name of ["a", "b", "c", "d"]) {
      const query = `{ usernamesAvailable(usernames: ["${name}1", "${name}2"]) { available } }`;
      statuses.push((await jitServer.post(query)).status);
    }
    expect(statuses).toEqual([200, 200, 200, 429]);
    expect(await jitServer.getCompiledRequestCount()).toBe(3);
  });

  test("both executors agree on random literals", async () => {
    const { apolloServer, jitServer } = await startServerPair();
    const texts = ["ada", "Z", " ", "\t", "#", "é", "😀", "\u2028", "\0", "{", "$a", "__literal0"];
    const escapes = ['\\"', "\\\\", "\\n", "\\/", "\\u0041", "\\u{1F600}", "\\ud83d\\ude00"];
    const validPieces = fc.constantFrom(...texts, ...escapes);
    const invalidPieces = fc.constantFrom('"', "\\", "\n", "\r", "\\x", "\\ud800", "\ud800");
    const quote = (pieces, delimiter = '"') =>
      fc.array(pieces, { maxLength: 4 }).map((parts) => delimiter + parts.join("") + delimiter);
    const literal = fc.oneof(
      { weight: 10, arbitrary: quote(validPieces) },
      { weight: 6, arbitrary: fc.constantFrom('"ada"', '"1"') },
      { weight: 1, arbitrary: quote(fc.oneof(validPieces, invalidPieces)) },
      { weight: 1, arbitrary: quote(validPieces, '"""') },
    );
    const check = "usernameAvailable(username: %) { username refusal { code } }";
    // Each % is a literal. Without the API key, `user` and `explain` are errors with a location.
    const documents = [
      `{ ${check} }`,
      `{ a: ${check} b: user(id: %) { id } c: explain(username: %) { key } d: user { id } }`,
      `{ a: user(username: %) { id }\r\n b: ${check} c: user(id: %) { id }\r d: user(id: %) { id } }`,
      `# "comment\n{ ${check} # % "\n user(id: %) { id } }`,
      `{ ${check} ${check} }`,
      `{ ${check} ...F } fragment F on Query { ${check} }`,
      `fragment F on Query { a: ${check} user(id: %) { id } } { ...F ...F b: ${check} }`,
      `{ usernamesAvailable(usernames: [%%, %]) { username } user(id: %) { id } }`,
      `{ usernamesAvailable(usernames: %) { username } }`,
      `query($name: String!) { usernamesAvailable(usernames: [%, $name]) { username } }`,
      `query($other: String = %) { usernameAvailable(username: %, holdToken: $other) { username } }`,
      `query($__literal0: String!) { a: usernameAvailable(username: $__literal0) { username } ${check} }`,
      `query($on: Boolean!) { a: user(id: %) @skip(if: $on) { id } b: user(id: %) @include(if: $on) { id } }`,
      `{ user(id: %) @include(if: %) { id } }`,
      `% query Described { ${check} }`,
      `{ __type(name: %) { name } }`,
    ];
    const variables = { name: "grace", on: true, __literal0: "variable" };
    const literalLists = fc.array(literal, { minLength: 4, maxLength: 4 });
    const samples = await fc.sample(literalLists, { seed: 20270107, numRuns: 20 });
    let sentCount = 0;
    for (const document of documents) {
      for (const literals of [Array(4).fill('"ada"'), ...samples]) {
        const remainingLiterals = [...literals];
        const query = document.replaceAll("%", () => remainingLiterals.pop());
        const headers = ++sentCount % 4 === 0 ? apiKeyHeaders : {};
        // The comments have equal lengths, because an unterminated block string includes them.
        const post = (server, comment) =>
          server.post(`${query}\n# ${comment.padStart(4)}`, variables, headers);
        const expected = await post(apolloServer, String(sentCount));
        expect({ query, ...(await post(jitServer, "")) }).toEqual({ query, ...expected });
      }
    }
    expect(await apolloServer.getCompiledRequestCount()).toBe(0);
    expect(await jitServer.getCompiledRequestCount()).toBeGreaterThan(100);
  }, 60_000);
});

test("both executors select an operation by name identically", async () => {
  const { jitServer, expectSameResponse } = await startServerPair();
  const query = `query A { a: __typename } query B { b: __typename }`;
  for (const operationName of ["A", "B", "A", "B", "C", "", null, undefined, 7]) {
    await expectSameResponse(query, (server, text) =>
      server.send({
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ query: text, operationName }),
      }),
    );
  }
  expect(await jitServer.getCompiledRequestCount()).toBe(3);
});

test("an object among the variables does not bypass the compiled executor", async () => {
  const { postUntilCompiled } = await startServerPair();
  const { data } = await postUntilCompiled(checkQuery, { name: "ada", form: { step: [1] } });
  expect(data).toEqual({ usernameAvailable: { available: true } });
});

test("a body with too many containers to be queued in parsed form is executed", async () => {
  const { postUntilCompiled } = await startServerPair();
  const { data } = await postUntilCompiled(checkQuery, { name: "ada", rows: Array(1000).fill([]) });
  expect(data).toEqual({ usernameAvailable: { available: true } });
});

test("both executors negotiate the content type identically", async () => {
  const { post, postUntilCompiled } = await startServerPair();
  const modern = "application/graphql-response+json";
  for (const accept of ["*/*", "application/json", modern, `${modern}, application/json;q=0.9`]) {
    await postUntilCompiled(
      checkQuery,
      { name: "ada" },
      { accept, origin: "http://localhost:3000" },
    );
  }
  await post(checkQuery, { name: "ada" }, { accept: "image/png" });
  expect((await post(checkQuery, { name: "ada" }, { accept: "image/png" })).status).toBe(406);
});

describe("with a compiled query and mutation", () => {
  const query = "{ __typename }";
  const mutation = `mutation { releaseHold(token: "none") }`;
  const preflighted = { "apollo-require-preflight": "true", ...apiKeyHeaders };

  async function startCompiledPair() {
    const { jitServer, expectSameResponse, postUntilCompiled } = await startServerPair();
    await postUntilCompiled(query);
    await postUntilCompiled(mutation, {}, apiKeyHeaders);
    const sendGet = (document, headers, extraParams = "") =>
      expectSameResponse(document, (server, text) =>
        server.send({ headers }, `?query=${encodeURIComponent(text)}${extraParams}`),
      );
    return {
      expectSameResponse,
      sendGet,
      getCompiledRequestCount: jitServer.getCompiledRequestCount,
    };
  }

  test.each(["text/plain", "application/x-www-form-urlencoded", "multipart/form-data"])(
    "a POST of %s is rejected as CSRF",
    async (type) => {
      const { expectSameResponse, getCompiledRequestCount } = await startCompiledPair();
      const response = await expectSameResponse(query, (server, text) =>
        server.send({
          method: "POST",
          headers: { "content-type": type },
          body: JSON.stringify({ query: text }),
        }),
      );
      expect(response.errors[0].message).toMatch("Cross-Site Request Forgery");
      expect(await getCompiledRequestCount()).toBe(2);
    },
  );

  test("a GET with no preflight header is rejected as CSRF", async () => {
    const { sendGet, getCompiledRequestCount } = await startCompiledPair();
    expect((await sendGet(query, {})).errors[0].message).toMatch("Cross-Site Request Forgery");
    expect(await getCompiledRequestCount()).toBe(2);
  });

  test("a mutation by GET is rejected", async () => {
    const { sendGet, getCompiledRequestCount } = await startCompiledPair();
    expect((await sendGet(mutation, preflighted)).status).toBe(405);
    expect(await getCompiledRequestCount()).toBe(2);
  });

  test.each(["&query=a", "&variables=null", "&variables={", "&extensions=[]"])(
    "a GET with %s is rejected",
    async (extraParams) => {
      const { sendGet, getCompiledRequestCount } = await startCompiledPair();
      expect((await sendGet(query, preflighted, extraParams)).status).toBe(400);
      expect(await getCompiledRequestCount()).toBe(2);
    },
  );

  test.each([
    "&operationName=",
    "&variables=",
    "&extensions=",
    "&operationName&variables&extensions",
  ])("a GET with %s treats the parameter as absent", async (extraParams) => {
    const { sendGet, getCompiledRequestCount } = await startCompiledPair();
    expect((await sendGet(query, preflighted, extraParams)).data).toEqual({ __typename: "Query" });
    expect(await getCompiledRequestCount()).toBe(3);
  });

  test("a mutation by GET with an empty operationName is rejected", async () => {
    const { sendGet } = await startCompiledPair();
    expect((await sendGet(mutation, preflighted, "&operationName=")).status).toBe(405);
  });

  test("a GET with a preflight header runs compiled", async () => {
    const { sendGet, getCompiledRequestCount } = await startCompiledPair();
    expect((await sendGet(query, preflighted)).data).toEqual({ __typename: "Query" });
    expect(await getCompiledRequestCount()).toBe(3);
  });
});
