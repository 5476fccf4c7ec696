import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { connectDibs } from "../../src/remote/index.ts";
import { registerCleanup } from "../harness/cleanup.ts";
import { freezeQueueClock } from "../harness/library.ts";
import { apiKey, startTestServer } from "../http/serve.ts";

/**
 * A client behind a proxy that can fail a mutation without forwarding it, and deliver it later, as
 * to a paused instance. The account 42 has the name "first".
 */
async function connectThroughProxy() {
  const upstream = await startTestServer();
  const headers = { authorization: `Bearer ${apiKey}`, "content-type": "application/json" };
  const forward = (body) => upstream.send({ method: "POST", headers, body });
  let injectFault, delayedBody;
  const proxy = createServer(async (request, response) => {
    const body = await text(request);
    if (injectFault && JSON.parse(body).query.startsWith("mutation")) {
      const inject = injectFault;
      [injectFault, delayedBody] = [undefined, body];
      return inject(response);
    }
    const result = await forward(body);
    return response.writeHead(result.status).end(result.text);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  registerCleanup(() => proxy.close().closeAllConnections());
  const url = `http://127.0.0.1:${proxy.address().port}/graphql`;
  const dibs = connectDibs({ url, apiKey, timeoutMs: 50_000 });
  registerCleanup(() => dibs.close());
  await dibs.registerUser({ externalId: "42", username: "first" });
  return {
    dibs,
    delayNextMutation: (fault) => (injectFault = fault),
    deliverMutation: () => forward(delayedBody),
    getUsername: async () => (await dibs.user({ externalId: "42" })).username,
  };
}

const sendStatus = (status) => (response) => response.writeHead(status).end();
const renames = {
  setUsername: (dibs, username) => dibs.setUsername({ externalId: "42", username }),
  renameUser: (dibs, newUsername) => dibs.renameUser({ externalId: "42", newUsername }),
};

test.each(Object.entries(renames))(
  "a delayed attempt of a retried %s does not undo the next rename",
  async (_method, rename) => {
    const { dibs, delayNextMutation, deliverMutation, getUsername } = await connectThroughProxy();
    freezeQueueClock();
    delayNextMutation(sendStatus(502));
    expect((await rename(dibs, "second")).user.username).toBe("second");
    await rename(dibs, "third");
    await deliverMutation();
    expect(await getUsername()).toBe("third");
  },
);

test.each(Object.entries(renames))(
  "a %s that timed out does not undo the next rename",
  async (_method, rename) => {
    const { dibs, delayNextMutation, deliverMutation, getUsername } = await connectThroughProxy();
    delayNextMutation(sendStatus(504));
    await expect(rename(dibs, "second")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    await rename(dibs, "third");
    await deliverMutation();
    expect(await getUsername()).toBe("third");
  },
);

test.each([
  ["status 504", sendStatus(504)],
  ["a late status 503", (response) => sleep(1_100).then(() => sendStatus(503)(response))],
  ["a late connection reset", (response) => sleep(1_100).then(() => response.destroy())],
])("a registration that may still execute after %s does not succeed", async (_cause, fault) => {
  const { dibs, delayNextMutation } = await connectThroughProxy();
  delayNextMutation(fault);
  await expect(dibs.registerUser({ externalId: "7", username: "grace" })).rejects.toMatchObject({
    code: "UNAVAILABLE",
  });
});

test("concurrent renames without expectedUsername all succeed", async () => {
  const { dibs, getUsername } = await connectThroughProxy();
  const usernames = ["second", "third", "fourth", "fifth"];
  const results = await Promise.all(usernames.map((name) => renames.setUsername(dibs, name)));
  expect(results.map((result) => result.user?.username)).toEqual(usernames);
  expect(usernames).toContain(await getUsername());
});
