import { expect, test } from "@jest/globals";
import { WriteConflictError } from "../../src/storage/errors.ts";
import { encodeFilterKey } from "../../src/storage/keyCodec.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { insertName } from "../harness/rawSql.ts";
import {
  addClaims,
  createClaim,
  createUser,
  findKeys,
  followFeed,
  openTestStore,
  scanKeys,
} from "./helpers.ts";

const fullClaim = {
  id: Number.MAX_SAFE_INTEGER - 1,
  username: `É"{a,b}\\`,
  key: `é"{a,b}\\`,
  skeleton: "NULL",
  externalId: "x'y",
  createdAt: 1_700_000_000_120,
  heldUntil: 1_800_000_000_000,
  tokenHash: "hash",
  coolingUntil: 1_900_000_000_007,
  ownerId: 7,
  ownerExternalId: "owner",
  namespace: "",
};

describeEachDatabase("ClaimRepository contract", (createDatabase) => {
  async function openRepository() {
    const database = await createDatabase();
    if (database.kind === "postgres") {
      // No stored or returned time may depend on the server's time zone.
      const name = new URL(database.url).pathname.slice(1);
      await database.sql(`ALTER DATABASE ${name} SET TimeZone = 'Asia/Kolkata'`);
    }
    const store = await openTestStore(database);
    return { database, store, claims: store.claims };
  }

  const getNextId = async (store) => (await addClaims(store, createClaim("next")))[0].id;

  test.each(["id", "key", "skeleton", "externalId", "tokenHash"])(
    "findClaims by %s returns every field",
    async (field) => {
      const { store, claims } = await openRepository();
      await addClaims(store, createClaim("Ada"));
      await addClaims(store, fullClaim);
      expect((await claims.findClaims({ [field]: [fullClaim[field]] })).claims).toEqual([
        fullClaim,
      ]);
    },
  );

  test("default creation times and the clock are the current time", async () => {
    const { store, claims } = await openRepository();
    const [inserted] = await addClaims(store, createClaim("Ada"));
    const [user] = await claims.findUsers("key", ["ada"]);
    const { now } = await claims.findClaims({ id: [5] });
    const currentTime = expect.closeTo(Date.now(), -5);
    expect(inserted.createdAt).toEqual(currentTime);
    expect(user.createdAt).toEqual(currentTime);
    expect(now).toEqual(currentTime);
    expect((await store.settings.read()).now).toEqual(currentTime);
  });

  test.each([
    [
      "a duplicate key",
      (claims, ada) => claims.commit({ remove: [ada], add: [createClaim("BOB")] }),
    ],
    [
      "the removal of a changed row",
      (claims, ada) =>
        claims.commit({ remove: [{ ...ada, username: "ADA" }], add: [createClaim("Cy")] }),
    ],
    [
      "a duplicate key in an import",
      (claims) => claims.insertUsers([createUser("Cy"), createUser("bob")]),
    ],
  ])("%s is a conflict and writes nothing", async (_, write) => {
    const { store, claims } = await openRepository();
    await addClaims(store, createClaim("Ada"), createClaim("Bob"));
    const [ada] = (await claims.findClaims({ key: ["ada"] })).claims;
    await expect(write(claims, ada)).rejects.toBeInstanceOf(WriteConflictError);
    expect(await findKeys(store, ["ada", "bob", "cy"])).toEqual(["ada", "bob"]);
  });

  test("an import keeps explicit ids and creation times", async () => {
    const { claims } = await openRepository();
    const fields = { id: 1, createdAt: 1_234_567_890_123 };
    await claims.insertUsers([createUser("b", fields), createUser("a")]);
    expect(await claims.findUsers("id", [1])).toMatchObject([{ username: "b", ...fields }]);
  });

  test("a new id is greater than every imported id", async () => {
    const { store, claims } = await openRepository();
    await claims.insertUsers([createUser("c", { id: 5_000_000 })]);
    await claims.insertUsers([createUser("d", { id: 10 })]);
    expect(await getNextId(store)).toBe(5_000_001);
  });

  test("a new id is greater than one inserted by direct SQL", async () => {
    const { database, store } = await openRepository();
    await database.sql("INSERT INTO claims (id, username, key) VALUES (5000005, 'f', 'f')");
    expect(await getNextId(store)).toBe(5_000_006);
  });

  test("advanceIdSequence never lowers the sequence", async () => {
    const { store, claims } = await openRepository();
    expect(await claims.readIdSequence()).toBe(0);
    await claims.advanceIdSequence(100);
    await claims.advanceIdSequence(10);
    expect(await claims.readIdSequence()).toBe(100);
    expect(await getNextId(store)).toBe(101);
  });

  test("holds and cooldowns are listed apart from users", async () => {
    const { store, claims } = await openRepository();
    await addClaims(
      store,
      createClaim("user", { id: 1 }),
      createClaim("hold", { id: 2, heldUntil: 1, tokenHash: "hash" }),
      createClaim("cooldown", { id: 3, coolingUntil: 1 }),
    );
    expect(await claims.listUsers(0, 10)).toMatchObject([{ username: "user" }]);
    expect(await claims.listTemporaryIds(0, 10)).toEqual([2, 3]);
    const { temporary } = await store.keySource.findClaimedKeys(["user", "hold", "cooldown"]);
    expect(temporary.sort()).toEqual(["cooldown", "hold"]);
  });

  test("deleteExpired keeps a claim until both its hold and its cooldown have expired", async () => {
    const { store, claims } = await openRepository();
    await addClaims(
      store,
      createClaim("user"),
      createClaim("expired", { coolingUntil: 1000 }),
      createClaim("cooling", { heldUntil: 1000, tokenHash: "hash", coolingUntil: 3000 }),
    );
    expect(await claims.deleteExpired(2000, 10)).toBe(1);
    expect((await scanKeys(store)).keys).toEqual(["cooling", "user"]);
  });

  test("updateComputed stores duplicate skeletons and skips a renamed row", async () => {
    const { database, claims } = await openRepository();
    for (const username of ["a", "b", "c"]) await insertName(database, username);
    const updatedCount = await claims.updateComputed([
      { id: 1, username: "renamed", key: "renamed", skeleton: "x" },
      { id: 2, username: "b", key: "b", skeleton: "x" },
      { id: 3, username: "c", key: "c", skeleton: "x" },
    ]);
    expect(updatedCount).toBe(2);
    const rows = await claims.listComputed(0, 50);
    expect(rows.map((row) => row.skeleton)).toEqual([null, "x", "x"]);
  });

  const filterKeys = [encodeFilterKey("skeleton", "sk"), encodeFilterKey("key", "ada")].sort();

  test("the feed and a scan encode keys and skeletons as the key codec does", async () => {
    const { store, claims } = await openRepository();
    const readChanges = await followFeed(store);
    await claims.insertUsers([createUser("ada", { skeleton: "sk" })]);
    expect(await readChanges()).toEqual({ added: filterKeys, removed: [] });
    expect((await scanKeys(store)).keys).toEqual(filterKeys);
  });

  test("a rename by direct SQL removes the skeleton from the feed", async () => {
    const { database, store, claims } = await openRepository();
    await claims.insertUsers([createUser("ada", { skeleton: "sk" })]);
    const readChanges = await followFeed(store);
    await database.sql("UPDATE claims SET username = 'bob', key = 'bob'");
    expect(await readChanges()).toEqual({ added: ["bob"], removed: filterKeys });
  });
});
