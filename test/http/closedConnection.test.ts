import { once } from "node:events";
import { connect } from "node:net";
import { expect, test } from "@jest/globals";
import { apiKey, serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { apiKeyHeaders, createArray, formatPostRequest, startTestServer } from "./serve.ts";

const setUsername = `mutation ($name: String!) { setUsername(externalId: "1", username: $name) { created } }`;
const registerUser = `mutation ($name: String!) { registerUser(username: $name) { created } }`;

const closeMethods = ["destroy", "resetAndDestroy"];
const executors = [
  { executor: "Apollo", suffix: " # not cached" },
  { executor: "compiled", suffix: "" },
];

test.each(executors)(
  "a resumed instance starts no $executor mutation whose client has closed its connection",
  async ({ suffix }) => {
    const { url, child, graphql } = await serveDibs();
    for (const name of ["first", "second", "third"]) await graphql(setUsername, { name });
    const openSocket = async () => {
      const socket = connect(Number(new URL(url).port), "127.0.0.1");
      await once(socket, "connect");
      return socket;
    };
    const headers = { authorization: `Bearer ${apiKey}` };
    const sendMutation = (socket, query, variables) =>
      new Promise((resolve) =>
        socket.write(formatPostRequest(query + suffix, variables, headers), resolve),
      );

    const acceptedSockets = await Promise.all(createArray(4, openSocket));
    await graphql("{ __typename }");
    child.kill("SIGSTOP");
    // These wait in the listen backlog.
    const sockets = [...acceptedSockets, ...(await Promise.all(createArray(4, openSocket)))];
    for (const [index, socket] of sockets.entries()) {
      // The longer body takes more than one read.
      const padding = "x".repeat(index & 2 ? 70_000 : 0);
      await sendMutation(socket, setUsername, { name: `stale${index}`, padding });
      await once(socket[closeMethods[index & 1]](), "close");
    }
    const openClient = await openSocket();
    await sendMutation(openClient, setUsername.replace('"1"', '"2"'), { name: "waiting" });
    child.kill("SIGCONT");
    await once(openClient, "data");
    openClient.destroy();

    // Writes commit in order, so every earlier one has finished after this.
    await graphql(registerUser, { name: "last" });
    const { data } = await graphql("{ users { nodes { username } } }");
    expect(data.users.nodes.map((user) => user.username)).toEqual(["third", "waiting", "last"]);
  },
);

test.each(executors)(
  "the later mutations of one $executor document do not start after its connection closes",
  async ({ suffix }) => {
    const { dibs, post, openSocket, getMetric } = await startTestServer();
    const query = `mutation ($a: String!, $b: String!) {
      a: registerUser(username: $a) { created }
      b: registerUser(username: $b) { created }
    }`;
    for (const round of [1, 2])
      await post(query, { a: `a.${round}`, b: `b.${round}` }, apiKeyHeaders);

    const { socket } = await openSocket();
    const register = dibs.registerUser.bind(dibs);
    dibs.registerUser = async (input) => {
      if (!socket.destroyed) await once(socket.destroy(), "close");
      return register(input);
    };
    socket.write(formatPostRequest(query + suffix, { a: "started", b: "later" }, apiKeyHeaders));
    await waitUntil(async () => (await getMetric("dibs_request_duration_seconds_count")) === 3);

    expect(await dibs.user({ username: "started" })).not.toBeNull();
    expect(await dibs.user({ username: "later" })).toBeNull();
  },
);

test("no mutation starts whose connection closes while it is queued for validation", async () => {
  const { dibs, openSocket, getMetric } = await startTestServer();
  const connections = await Promise.all(createArray(20, openSocket));
  for (const [index, { socket }] of connections.entries()) {
    const query = `${registerUser} # ${index}`;
    socket.end(formatPostRequest(query, { name: `name${index}` }, apiKeyHeaders));
  }
  await waitUntil(async () => (await getMetric("dibs_request_duration_seconds_count")) === 20);
  expect((await dibs.users()).nodes).toEqual([]);
});
