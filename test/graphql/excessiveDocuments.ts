import { createArray } from "../http/serve.ts";

const joinRepeated = (count, make) => createArray(count, make).join(" ");
const doubling = joinRepeated(40, (n) => `fragment F${n} on Query { ...F${n + 1} ...F${n + 1} }`);
const chain = joinRepeated(30, (n) => `fragment T${n} on __Type { ofType { ...T${n + 1} } }`);

/** Each with a substring of the expected error message. */
export const excessiveDocuments = [
  [`{ usernamesAvailable(usernames: [${'"a" '.repeat(6000)}]) { available } }`, "5000 tokens"],
  [`${"{a".repeat(20_000)}${"}".repeat(20_000)}`, "20 levels"],
  [`{ usernamesAvailable(usernames: ${"[".repeat(50_000)}) { available } }`, "20 levels"],
  [`{ __type(name: "User") { ...T0 } } ${chain}`, "20 levels"],
  [`{ ${joinRepeated(101, (n) => `a${n}: __typename`)} }`, "100 aliases"],
  [
    `{ __typename } ${joinRepeated(51, (n) => `fragment F${n} on Query { __typename }`)}`,
    "50 fragments",
  ],
  ["{ ...A } fragment A on Query { ...B } fragment B on Query { ...A }", "spread itself"],
  [`{ ...F0 } ${doubling}`, "1000 selections"],
  [`{ __typename } ${doubling}`, "1000 selections"],
  [`{ ${'usernameAvailable(username: "a") { available } '.repeat(400)} }`, "16 times"],
  [`{ ${joinRepeated(11, (n) => `a${n}: __schema { types { name } }`)} }`, "10 aliases inside"],
  [
    `{ usernamesAvailable(usernames: []) { ${joinRepeated(11, (n) => `a${n}: username`)} } }`,
    "10 aliases inside",
  ],
  [
    `{ explain(username: "a") { ...E } } fragment E on Explanation { ... { probes { ${joinRepeated(11, (n) => `a${n}: count`)} } } }`,
    "10 aliases inside",
  ],
  [
    `{ ${joinRepeated(11, (n) => `a${n}: users(first: 1000) { nodes { id } }`)} }`,
    "or of paginated fields",
  ],
  [
    `{ usernameAvailable(username: "a") { ${joinRepeated(17, (n) => `a${n}: username`)} } }`,
    "16 fields",
  ],
  ["mutation { reconcile { keys } again: reconcile { keys } }", "reconcile only once"],
  [
    "mutation { a: reconfigureFilter { keys } ... { b: reconfigureFilter { keys } } }",
    "reconfigureFilter only once",
  ],
  [`{ ${"a".repeat(65)}: __typename }`, "64 characters"],
  [`{ __proto__: __typename }`, 'start with "__"'],
];
