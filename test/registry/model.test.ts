import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { insertName, insertNumberedNames } from "../harness/rawSql.ts";
import { generateNames, createSeededRandom } from "../harness/random.ts";

describeEachDatabase("with a filter of one block", (createDatabase) => {
  test.each([1, 2])("Dibs behaves as a Set, with the filter on or off (seed %i)", async (seed) => {
    const database = await createDatabase();
    const [dibs, unfiltered] = [
      await openDibs(database),
      await openDibs(database, { filter: false }),
    ];
    await dibs.reconfigureFilter({ counters: 128, hashes: 8 });
    const { nextInt, pick } = createSeededRandom(seed);
    const names = generateNames("name", 300);
    const model = new Set();
    let maxSaturatedCount = 0;

    for (let step = 0; step < 120; step++) {
      // The set grows until counters saturate, then shrinks.
      const isGrowthPhase = step < 50;
      const selectedNames = [...new Set(Array.from({ length: 12 }, () => pick(names)))];
      await Promise.all(
        selectedNames.map(async (username) => {
          const writer = pick([dibs, unfiltered]);
          const isInsert = nextInt(10) < (isGrowthPhase ? 9 : 0);
          const wasTaken = model.has(username);
          if (isInsert) model.add(username);
          else model.delete(username);
          if (isInsert && !wasTaken && nextInt(8) === 0) return insertName(database, username);
          const { refusal } = await (isInsert
            ? writer.registerUser({ username })
            : writer.deleteUser({ username }));
          expect(refusal === null).toBe(isInsert !== wasTaken);
        }),
      );
      if (step === 100) await dibs.reconcile();
      for (const instance of [dibs, unfiltered]) {
        const results = await instance.usernamesAvailable(names);
        expect(
          results.filter((result) => !result.available).map((result) => result.username),
        ).toEqual(names.filter((name) => model.has(name)));
      }
      maxSaturatedCount = Math.max(maxSaturatedCount, (await dibs.filter()).saturatedCounters);
    }

    expect(maxSaturatedCount).toBeGreaterThan(10);
    expect(dibs.checkCounts().falsePositives).toBeGreaterThan(1_000);
    expect(dibs.checkCounts().byFilter).toBeGreaterThan(1_000);
    expect(unfiltered.checkCounts()).toMatchObject({ byFilter: 0, falsePositives: 0 });
  });

  test("deleting an unknown name that is a false positive changes no counter", async () => {
    const database = await createDatabase();
    const dibs = await openDibs(database);
    await dibs.reconfigureFilter({ counters: 128, hashes: 2 });
    await insertNumberedNames(database, "stored", 100);
    const results = await dibs.usernamesAvailable(generateNames("absent", 100));
    const { username } = results.find((result) => result.answeredBy === "DATABASE");
    const explanation = await dibs.explain(username);
    expect(explanation).toMatchObject({ mightExist: true, exists: false });
    expect((await dibs.deleteUser({ username })).refusal.code).toBe("NOT_FOUND");
    expect(await dibs.explain(username)).toEqual(explanation);
  });
});

// "a" + "bcmodern" equals "ab" + "cmodern" and "" + "abcmodern". The others imitate the filter key's
// encoding, or differ only in case, white space or normalization.
const namespaces = ["", "a", "ab", "abc", "A", "a ", "1:a", "\n1:a", "é", "e\u0301"];
const usernames = ["abcmodern", "bcmodern", "cmodern", "modern", "rnodern"];
const getSkeleton = (username) => username.replaceAll("rn", "m");

/** The expected state of one namespace, which has no access to any other. */
function createNamespaceModel() {
  const claims = new Map();
  return {
    claims,
    listUsers: () => [...claims.values()].filter((claim) => claim.code === "TAKEN"),
    getRefusalCode(username, isOwnClaim = () => false) {
      const blocking = [...claims.values()].filter((claim) => !isOwnClaim(claim));
      return (
        blocking.find((claim) => claim.username === username)?.code ??
        (blocking.some((claim) => getSkeleton(claim.username) === getSkeleton(username))
          ? "LOOKALIKE"
          : null)
      );
    },
  };
}

describeEachDatabase("with several namespaces", (createDatabase) => {
  test.each([
    [1, 0],
    [2, 3_600],
  ])(
    "each behaves as a separate registry (seed %i, cooldown %i s)",
    async (seed, cooldownSeconds) => {
      const database = await createDatabase();
      const options = { lookalikes: "refuse", cooldownSeconds };
      const dibs = await openDibs(database, options);
      const instances = [dibs, await openDibs(database, { ...options, filter: false })];
      const { pick } = createSeededRandom(seed);
      const models = new Map(namespaces.map((namespace) => [namespace, createNamespaceModel()]));
      const assignedIds = ["1"];
      const observedCodes = new Set();

      function expectCode({ refusal }, expectedCode) {
        expect(refusal?.code ?? null).toBe(expectedCode);
        observedCodes.add(expectedCode);
        return expectedCode === null;
      }

      function removeUser({ claims }, { username, id, externalId }) {
        claims.delete(username);
        if (cooldownSeconds)
          claims.set(username, { username, id, externalId, code: "COOLING_DOWN" });
      }

      const operations = {
        async register(methods, model, username) {
          const externalId = pick(["x", "bx", "cx"]);
          const owner = model.listUsers().find((user) => user.externalId === externalId);
          const expectedCode = owner
            ? owner.username === username
              ? null
              : "EXTERNAL_ID_IN_USE"
            : model.getRefusalCode(username, (claim) => claim.externalId === externalId);
          const result = await methods.registerUser({ username, externalId });
          if (!expectCode(result, expectedCode)) return;
          model.claims.set(username, { ...result.user, code: "TAKEN" });
          assignedIds.push(result.user.id);
        },
        async hold(methods, model, username) {
          const result = await methods.holdUsername({ username });
          if (expectCode(result, model.getRefusalCode(username)))
            model.claims.set(username, { ...result.hold, code: "HELD" });
        },
        async release(methods, model) {
          const hold = model.claims.values().find((claim) => claim.code === "HELD");
          if (!hold) return;
          expect(await methods.releaseHold(hold.token)).toBe(true);
          model.claims.delete(hold.username);
        },
        async rename(methods, model, newUsername) {
          const externalId = pick(["x", "bx", "cx"]);
          const user = model.listUsers().find((claim) => claim.externalId === externalId);
          const expectedCode = user
            ? model.getRefusalCode(newUsername, (claim) => claim.externalId === externalId)
            : "NOT_FOUND";
          if (!expectCode(await methods.renameUser({ externalId, newUsername }), expectedCode))
            return;
          removeUser(model, user);
          model.claims.set(newUsername, { ...user, username: newUsername });
        },
        async setUsername(methods, model, username) {
          const externalId = pick(["x", "bx", "cx"]);
          const user = model.listUsers().find((claim) => claim.externalId === externalId);
          const expectedCode = model.getRefusalCode(
            username,
            (claim) => claim.externalId === externalId,
          );
          expectCode(await methods.usernameAvailable(username, { externalId }), expectedCode);
          const result = await methods.setUsername({ externalId, username });
          if (!expectCode(result, expectedCode)) return;
          expect(result.created).toBe(!user);
          if (user) removeUser(model, user);
          model.claims.set(username, { ...(user ?? result.user), username, code: "TAKEN" });
          assignedIds.push(result.user.id);
        },
        async releaseUsername(methods, model, username) {
          const isReleasable = ["HELD", "COOLING_DOWN"].includes(model.claims.get(username)?.code);
          expect(await methods.releaseUsername(username)).toBe(isReleasable);
          if (isReleasable) model.claims.delete(username);
        },
        async deleteById(methods, model) {
          const id = pick([pick(assignedIds), model.listUsers()[0]?.id ?? "1"]);
          const user = model.listUsers().find((claim) => claim.id === id);
          expect((await methods.user({ id }))?.id).toBe(user?.id);
          if (expectCode(await methods.deleteUser({ id }), user ? null : "NOT_FOUND"))
            removeUser(model, user);
        },
      };

      async function expectModelState(methods, model) {
        const results = await methods.usernamesAvailable(usernames);
        const expectedCodes = usernames.map((username) => model.getRefusalCode(username));
        expect(results.map((result) => result.refusal?.code ?? null)).toEqual(expectedCodes);
      }

      // Concurrent calls put all namespaces into one group commit and one lookup.
      const forEachNamespace = (visit) =>
        Promise.all(models.entries().map(([name, model]) => visit(name, model)));
      for (let step = 0; step < 40; step++) {
        const writer = pick(instances);
        await forEachNamespace((name, model) =>
          pick(Object.values(operations))(writer.namespace(name), model, pick(usernames)),
        );
        for (const instance of instances)
          await forEachNamespace((name, model) =>
            expectModelState(instance.namespace(name), model),
          );
      }

      await forEachNamespace(async (namespace, model) => {
        const expectedUsers = model.listUsers().sort((first, second) => first.id - second.id);
        expect((await dibs.users({ namespace })).nodes).toMatchObject(
          expectedUsers.map(({ id, username }) => ({ id, username, namespace })),
        );
      });
      expect(await dibs.reconcile()).toMatchObject({ countersTooLow: 0, countersTooHigh: 0 });
      expect(dibs.checkCounts().byFilter).toBeGreaterThan(100);
      expect([...observedCodes]).toEqual(
        expect.arrayContaining([
          null,
          "TAKEN",
          "HELD",
          "LOOKALIKE",
          "NOT_FOUND",
          "EXTERNAL_ID_IN_USE",
        ]),
      );
    },
  );
});
