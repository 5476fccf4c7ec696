import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "@jest/globals";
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
const sendUnavailable = (response) =>
  response
    .writeHead(503)
    .end(JSON.stringify({ errors: [{ message: "", extensions: { code: "UNAVAILABLE" } }] }));
const renames = {
  setUsername: (dibs, username) => dibs.setUsername({ externalId: "42", username }),
  renameUser: (dibs, newUsername) => dibs.renameUser({ externalId: "42", newUsername }),
};

const unknownOutcomes = Object.entries({
  "status 502": sendStatus(502),
  "status 504": sendStatus(504),
  "a connection reset": (response) => response.destroy(),
  "a late UNAVAILABLE": (response) => sleep(1_100).then(() => sendUnavailable(response)),
});

describe.each(Object.entries(renames))("%s", (_method, rename) => {
  test.each(unknownOutcomes)(
    "fails after %s, and does not undo the next rename",
    async (_cause, fault) => {
      const { dibs, delayNextMutation, deliverMutation, getUsername } = await connectThroughProxy();
      delayNextMutation(fault);
      await expect(rename(dibs, "second")).rejects.toMatchObject({ code: "UNAVAILABLE" });
      await rename(dibs, "third");
      await deliverMutation();
      expect(await getUsername()).toBe("third");
    },
  );

  test("succeeds if only its response is lost", async () => {
    const { dibs, delayNextMutation, deliverMutation } = await connectThroughProxy();
    delayNextMutation((response) => deliverMutation().then(() => response.destroy()));
    expect(await rename(dibs, "second")).toMatchObject({
      user: { username: "second" },
      refusal: null,
    });
  });

  test("is retried after Dibs reports a failure", async () => {
    const { dibs, delayNextMutation } = await connectThroughProxy();
    freezeQueueClock();
    delayNextMutation(sendUnavailable);
    expect((await rename(dibs, "second")).user.username).toBe("second");
  });

  test("does not overwrite a rename that followed its committed attempt", async () => {
    const { dibs, delayNextMutation, deliverMutation, getUsername } = await connectThroughProxy();
    freezeQueueClock();
    delayNextMutation(async (response) => {
      await deliverMutation();
      await rename(dibs, "third");
      sendUnavailable(response);
    });
    await expect(rename(dibs, "second")).rejects.toMatchObject({ code: "UNAVAILABLE" });
    expect(await getUsername()).toBe("third");
  });

  test("completes before close", async () => {
    const { dibs } = await connectThroughProxy();
    const [result] = await Promise.all([rename(dibs, "second"), dibs.close()]);
    expect(result.user.username).toBe("second");
  });
});

test.each(unknownOutcomes)(
  "a registration that may still execute after %s does not succeed",
  async (_cause, fault) => {
    const { dibs, delayNextMutation } = await connectThroughProxy();
    delayNextMutation(fault);
    await expect(dibs.registerUser({ externalId: "7", username: "grace" })).rejects.toMatchObject({
      code: "UNAVAILABLE",
    });
  },
);

test("a repeated registration that timed out is not confirmed by the existing user", async () => {
  const { dibs, delayNextMutation } = await connectThroughProxy();
  delayNextMutation(sendStatus(504));
  await expect(dibs.registerUser({ externalId: "42", username: "first" })).rejects.toMatchObject({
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
