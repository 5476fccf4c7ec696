import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { getRefusalCode, openDibs } from "../harness/library.ts";
import { waitUntil } from "../harness/waitUntil.ts";

// "straße" and "STRAßE" share a key once it is recomputed.
const usernames = ["straße", "STRAßE", "νίκος", "Иван"];
const insertSql = `INSERT INTO claims (username, key)
  VALUES ${usernames.map((username) => `('${username}', '${username}')`).join()}`;

describeEachDatabase("repeating a direct SQL insert of non-ASCII usernames", (createDatabase) => {
  async function insertAndRecompute() {
    const database = await createDatabase();
    const dibs = await openDibs(database, { alphabet: "unicode" });
    const waitUntilRecomputed = () =>
      waitUntil(
        async () => (await database.sql("SELECT 1 FROM claims WHERE pending")).length === 0,
      );
    await database.sql(insertSql);
    await waitUntilRecomputed();
    return { database, dibs, waitUntilRecomputed };
  }

  test.each(["ON CONFLICT DO NOTHING", "ON CONFLICT (key, namespace, key_tiebreaker) DO NOTHING"])(
    "with %s adds no user and frees no name",
    async (clause) => {
      const { database, dibs, waitUntilRecomputed } = await insertAndRecompute();
      const users = await dibs.users();
      expect(users.nodes.map((user) => user.username)).toEqual(usernames);
      await database.sql(`${insertSql} ${clause}`);
      for (const username of [...usernames, "strasse", "иван"])
        expect(await getRefusalCode(dibs, username)).toBe("TAKEN");
      await waitUntilRecomputed();
      expect(await dibs.users()).toEqual(users);
      expect(await dibs.reconcile()).toMatchObject({ countersTooLow: 0, countersTooHigh: 0 });
    },
  );

  test("without an ON CONFLICT clause violates the unique index", async () => {
    const { database } = await insertAndRecompute();
    await expect(database.sql(insertSql)).rejects.toMatchObject({
      message: expect.stringMatching(/unique constraint/i),
    });
  });
});
