// Sends a check as a persisted query, and prints its result with the status of each response.
import { Client, fetchExchange } from "@urql/core";
import { persistedExchange } from "@urql/exchange-persisted";

const statuses = [];
const client = new Client({
  url: process.argv[2],
  exchanges: [persistedExchange(), fetchExchange],
  async fetch(url, init) {
    const response = await fetch(url, init);
    statuses.push(response.status);
    return response;
  },
});
const { data } = await client.query('{ usernameAvailable(username: "Ada") { available } }', {});
console.log(JSON.stringify({ data, statuses }));
