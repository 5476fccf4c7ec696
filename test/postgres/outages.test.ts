import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";
import { createClaim, createUser, findKeys, openTestStore, scanKeys } from "../storage/helpers.ts";
import { getInsertSql } from "./connect.ts";
import { createFaultProxy } from "./proxy.ts";

const getErrorCode = (call) =>
  call.then(
    () => "no error",
    (error) => error.code,
  );

describePostgres("a PostgreSQL outage", () => {
  test.each(["refuse", "hang"])(
    "every store method is UNAVAILABLE while connections %s",
    async (fault) => {
      const proxy = await createFaultProxy(await createPostgresDatabase());
      const store = await openTestStore(proxy);
      const { cursor } = await scanKeys(store);
      let nameCount = 0;
      const calls = [
        () => store.keySource.findClaimedKeys(["ada"]),
        () => store.claims.findClaims({ key: ["ada"] }),
        () => store.claims.commit({ remove: [], add: [createClaim(`name${nameCount++}`)] }),
        () => store.claims.insertUsers([createUser(`name${nameCount++}`)]),
        () =>
          store.claims.updateComputed([{ id: 1, username: "ada", key: "ada", skeleton: "ada" }]),
        () => store.claims.findUsers("key", ["ada"]),
        () => store.claims.listUsers(0, 1),
        () => store.claims.deleteExpired(0, 1),
        () => store.claims.listComputed(0, 50),
        () => store.claims.listTemporaryIds(0, 1),
        () => store.claims.readIdSequence(),
        () => store.claims.advanceIdSequence(1),
        () => store.settings.read(),
        () => store.settings.write("a", "b"),
        () => store.keySource.feed.read(cursor, 100),
        () => store.keySource.feed.repair(),
        () => store.keySource.feed.prune(cursor),
        () => scanKeys(store),
      ];
      const getErrorCodes = async () =>
        new Set(await Promise.all(calls.map((call) => getErrorCode(call()))));
      expect(await getErrorCodes()).toEqual(new Set(["no error"]));

      proxy[fault]();
      expect(await getErrorCodes()).toEqual(new Set(["UNAVAILABLE"]));
      proxy.pass();
      await waitUntil(async () => !(await getErrorCodes()).has("UNAVAILABLE"));
      expect(await getErrorCodes()).toEqual(new Set(["no error"]));
    },
  );

  test.each(["refuse", "hang"])(
    "the service returns UNAVAILABLE while connections %s, and resumes",
    async (fault) => {
      const database = await createPostgresDatabase();
      const proxy = await createFaultProxy(database);
      const { url, graphql } = await serveDibs({ DIBS_DATABASE_URL: proxy.url });
      const check = () =>
        graphql(`
          {
            usernameAvailable(username: "grace") {
              available
            }
          }
        `);
      const register = () =>
        graphql(`
          mutation {
            registerUser(username: "linus") {
              created
            }
          }
        `);

      proxy[fault]();
      await database.sql(getInsertSql("grace"));
      const [readiness, liveness, ...responses] = await Promise.all([
        fetch(`${url}/readyz`),
        fetch(`${url}/healthz`),
        check(),
        register(),
      ]);
      expect(readiness.status).toBe(503);
      expect(liveness.status).toBe(200);
      for (const response of responses)
        expect(response.errors[0].extensions.code).toBe("UNAVAILABLE");

      proxy.pass();
      await waitUntil(async () => !(await check()).errors && (await fetch(`${url}/readyz`)).ok);
      expect((await check()).data.usernameAvailable.available).toBe(false);
      await waitUntil(async () => (await register()).data?.registerUser.created);
    },
  );

  test("calls time out concurrently while connections hang", async () => {
    const proxy = await createFaultProxy(await createPostgresDatabase());
    const dibs = await openDibs(proxy);
    proxy.hang();
    const batches = [];
    for (let batchIndex = 0; batchIndex < 20; batchIndex++) {
      const calls = Array.from({ length: 100 }, (_, n) => [
        dibs.usernameAvailable(`check${batchIndex}x${n}`),
        dibs.registerUser({ username: `write${batchIndex}x${n}` }),
        dibs.user({ username: `read${batchIndex}x${n}` }),
      ]);
      batches.push(Promise.all(calls.flat().map(getErrorCode)));
      await sleep(50);
    }
    // Sequential timeouts would exceed the test timeout.
    expect(new Set((await Promise.all(batches)).flat())).toEqual(new Set(["UNAVAILABLE"]));
    await dibs.close();
  });

  test("an instance disconnected while sending a write blocks no other", async () => {
    const database = await createPostgresDatabase();
    const proxy = await createFaultProxy(database);
    const [disconnected, other] = [await openTestStore(proxy), await openTestStore(database)];
    await disconnected.settings.read();
    proxy.hangAfter(20_000);
    const errorCode = getErrorCode(
      disconnected.claims.commit({
        remove: [],
        add: Array.from({ length: 1000 }, (_, n) => createClaim(`a-rather-long-name-${n}`)),
      }),
    );
    expect(await errorCode).toBe("UNAVAILABLE");
    await other.claims.commit({ remove: [], add: [createClaim("ada")] });
    expect(await findKeys(other, ["ada", "a-rather-long-name-0"])).toEqual(["ada"]);
  });

  test("with maxStalenessMs, checks need no round trip but see the instance's own writes", async () => {
    const database = await createPostgresDatabase();
    const proxy = await createFaultProxy(database);
    const dibs = await openDibs(proxy, { maxStalenessMs: 600_000 });
    for (let n = 0; n < 30; n++) {
      const username = `mine${n}`;
      expect((await dibs.usernameAvailable(username)).available).toBe(true);
      await dibs.registerUser({ username });
      expect((await dibs.usernameAvailable(username)).available).toBe(false);
    }
    await database.sql(getInsertSql("theirs"));
    await waitUntil(async () => !(await dibs.usernameAvailable("theirs")).available);

    proxy.hang();
    expect(await dibs.usernameAvailable("nobody")).toMatchObject({
      available: true,
      answeredBy: "FILTER",
    });
    proxy.refuse();
  });

  test("a feed read older than maxStalenessMs does not validate the filter", async () => {
    const proxy = await createFaultProxy(await createPostgresDatabase());
    const dibs = await openDibs(proxy, { maxStalenessMs: 100 });
    await dibs.usernameAvailable("nobody");
    proxy.hang();
    await sleep(150);
    expect(await getErrorCode(dibs.usernameAvailable("nobody"))).toBe("UNAVAILABLE");
    proxy.refuse();
  });
});
