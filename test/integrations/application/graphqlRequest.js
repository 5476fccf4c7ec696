// Checks, registers and deletes two names with graphql-request's default settings.
import { GraphQLClient } from "graphql-request";

const [url, apiKey] = process.argv.slice(2);
const client = new GraphQLClient(url);
const operations = {
  check: "query Check($name: String!) { usernameAvailable(username: $name) { available } }",
  register: "mutation Register($name: String!) { registerUser(username: $name) { created } }",
  remove: "mutation Delete($name: String!) { deleteUser(username: $name) { user { username } } }",
};

const results = [];
for (const name of ["Ada", "Grace"]) {
  for (const step of ["check", "register", "check", "remove", "check"]) {
    const headers = step === "check" ? {} : { authorization: `Bearer ${apiKey}` };
    results.push(...Object.values(await client.request(operations[step], { name }, headers)));
  }
}
console.log(JSON.stringify(results));
