import { readFileSync } from "node:fs";
import pg from "pg";
import { registerCleanup } from "../harness/cleanup.ts";
import { createPostgresDatabase } from "../harness/databases.ts";
import { serveDibs } from "../harness/service.ts";

const guide = readFileSync(new URL("../../docs/applications.md", import.meta.url), "utf8");

/** Returns the code blocks in `language` under the guide's `heading`. */
export function getCodeBlocks(heading, language) {
  const section = guide.split(/^## /m).find((text) => text.startsWith(`${heading}\n`));
  const pattern = new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms");
  return Array.from(section.matchAll(pattern), (match) => match[1]);
}

/** The script's arguments are Node and the main module. `exec` lets the test stop the server. */
const shellPrelude = `set -e
node="$1" main="$2"
dibs() { if [ "$1" = serve ]; then exec "$node" "$main" "$@"; else "$node" "$main" "$@"; fi; }
`;

const buildCheckQuery = (namespace) => `query ($username: String!) {
  usernameAvailable(username: $username${namespace ? `, namespace: "${namespace}"` : ""}) {
    username available refusal { code } suggestions(first: 3)
  }
}`;

/** Creates the schema of `application`, then runs the guide's `script`, which ends by serving. */
export async function startRecipe(
  application,
  script = getCodeBlocks(application.heading, "sh")[0],
) {
  const database = await createPostgresDatabase();
  const client = new pg.Client(database.url);
  await client.connect();
  registerCleanup(() => client.end());
  await client.query(`SET synchronous_commit = off; ${application.schemaSql}`);
  const service = await serveDibs(
    { DIBS_DATABASE_URL: database.url },
    { wrapper: ["sh", "-c", shellPrelude + script, "sh"] },
  );

  const query = (text, ...values) => client.query(text, values);
  const sql = {
    query,
    hasRow: async (text, ...values) => (await query(text, ...values)).rowCount > 0,
    /** Returns false if the statement violates a constraint or a column's length. */
    tryWrite: (text, ...values) =>
      query(text, ...values).then(
        () => true,
        (error) => (/^(23|22001)/.test(error.code) ? false : Promise.reject(error)),
      ),
  };
  return {
    sql,
    signUp: (username, namespace) => application.signUp(sql, username, namespace),
    checkUsername: async (username, namespace) => {
      const { data, errors } = await service.graphql(buildCheckQuery(namespace), { username });
      if (errors) throw new Error(errors[0].message);
      return data.usernameAvailable;
    },
  };
}
