import DataLoader from "dataloader";

export interface UserTable {
  /** Returns the subset of `keys` that is stored. */
  findKeys(keys: string[]): string[] | Promise<string[]>;
  /** Returns the new row's id, or undefined if `key` is already stored. */
  insertUser(username: string, key: string): Promise<number | string | undefined>;
}

export const typeDefs = `
  type Query {
    usernameAvailable(username: String!): Availability!
    usernamesAvailable(usernames: [String!]!): [Availability!]!
  }
  type Mutation { registerUser(username: String!): RegisterUserResult! }
  type Availability { username: String!, available: Boolean! }
  type RegisterUserResult { user: User, refusal: Refusal }
  type User { id: ID!, username: String! }
  type Refusal { code: String! }
`;

const toKey = (username: string): string => username.trim().toLowerCase();
const isValid = (key: string): boolean => /^[a-z\d._-]{3,30}$/.test(key);

/** The benchmarked subset of Dibs's API, with one regular expression as the name policy. */
export function createResolvers(table: UserTable) {
  // One lookup serves every request of an event-loop iteration, and each request costs one promise.
  const checkLoader = new DataLoader(
    async (requests: readonly string[][]) => {
      const keys: string[] = [];
      for (const usernames of requests) keys.push(...usernames.map(toKey));
      const takenKeys = new Set(await table.findKeys(keys));
      let keyIndex = 0;
      return requests.map((usernames) =>
        usernames.map((username) => {
          const key = keys[keyIndex++]!;
          return { username, available: isValid(key) && !takenKeys.has(key) };
        }),
      );
    },
    { cache: false, batchScheduleFn: setImmediate },
  );

  return {
    Query: {
      usernameAvailable: async (_: unknown, { username }: { username: string }) =>
        (await checkLoader.load([username]))[0],
      usernamesAvailable: (_: unknown, { usernames }: { usernames: string[] }) =>
        checkLoader.load(usernames),
    },
    Mutation: {
      async registerUser(_: unknown, { username }: { username: string }) {
        const key = toKey(username);
        if (!isValid(key)) return { refusal: { code: "INVALID" } };
        const id = await table.insertUser(username, key);
        return id ? { user: { id, username } } : { refusal: { code: "TAKEN" } };
      },
    },
  };
}
