import { expect, test } from "@jest/globals";
import { normalizeUsername } from "../../src/policy/normalization.ts";
import { describePostgres } from "../harness/databases.ts";
import { getRefusalCode } from "../harness/library.ts";
import { createSeededRandom } from "../harness/random.ts";
import { openTestStore } from "../storage/helpers.ts";
import { createAttachedDatabase, openWithFilter, toArraySql } from "./attachHelpers.ts";
import { connect } from "./connect.ts";

const schemaSql = `CREATE TABLE users (username TEXT COLLATE "tr-x-icu")`;
const unicodeOptions = { alphabet: "unicode", lookalikes: "allow" };

async function listValuesThatFoldUnlikeTheirKey(values) {
  const database = await createAttachedDatabase(schemaSql);
  return database.sql(`
    SELECT value FROM unnest(${toArraySql(values)}, ${toArraySql(values.map(normalizeUsername))}) AS pair (value, key)
    WHERE dibs.fold_key(value) <> dibs.fold_key(key)`);
}

describePostgres("Unicode names in an attached table", () => {
  const characters = Array.from({ length: 0x30000 }, (_, codePoint) =>
    String.fromCodePoint(codePoint + 1),
  ).filter((character) => character.isWellFormed() && normalizeUsername(character) !== character);

  test("dibs.fold_key equates every character with its key", async () => {
    expect(await listValuesThatFoldUnlikeTheirKey(characters)).toEqual([]);
  });

  test("dibs.fold_key equates sequences of letters, marks and joiners with their keys", async () => {
    const random = createSeededRandom(3);
    const context = Array.from(
      "iIΣαかｶﾞ가\u1100\u1161क\u093c\u094d\u0e38\u0e48\u0301\u0307\u0345\u200c\u200d ",
    );
    const values = Array.from({ length: 3000 }, () =>
      Array.from({ length: 6 }, () => random.pick(random.nextInt(4) ? context : characters)).join(
        "",
      ),
    );
    expect(await listValuesThatFoldUnlikeTheirKey(values)).toEqual([]);
  });

  test.each([
    ["its dibs_fold index", "SELECT"],
    [
      "no dibs_fold index, as release 0.1.0 left it",
      "UPDATE dibs.sources SET has_fold_index = false; SELECT dibs.compile_sources()",
    ],
  ])("with %s, a name is taken exactly if a row has its key", async (_, setupSql) => {
    const stored = ["JOSE\u0301", "Иван", "ΟΔΟΣ", "Straße", "Łukasz", "ﾀﾛｳ", "ᏣᎳᎩ", "김철수"];
    const taken = ["josé", "иВАН", "οδος", "strasse", "łukasz", "タロウ", "ᏣᎳᎩ", "김철수"];
    const free = ["jose", "josè", "иванов", "οδός", "lukasz", "ukasz", "ダロウ", "ᎳᎩᏣ"];
    const database = await createAttachedDatabase(schemaSql);
    await database.sql(`${setupSql}; INSERT INTO users SELECT unnest(${toArraySql(stored)})`);
    const dibs = await openWithFilter(database, unicodeOptions);
    const keys = [...taken, ...free].map(normalizeUsername);
    const { keySource } = await openTestStore(database);
    expect(new Set((await keySource.findClaimedKeys(keys)).all)).toEqual(
      new Set(taken.map(normalizeUsername)),
    );
    expect(await getRefusalCode(dibs, "иВАН")).toBe("TAKEN");
    expect(await getRefusalCode(dibs, "josè")).toBeNull();
  });

  test.each(["Иван", "山田太郎", "محمد"])(
    "a lookup of %s reads only its own index entry",
    async (name) => {
      const database = await createAttachedDatabase(`${schemaSql};
      INSERT INTO users SELECT left('${name}', 3) || chr(n) || '\t' FROM generate_series(20000, 21000) AS n;
      INSERT INTO users VALUES ('${name}\t'); ANALYZE users`);
      const runSql = await connect(database);
      await runSql(`BEGIN; SELECT dibs.claimed_keys('{${normalizeUsername(name)}}')`);
      expect(
        await runSql(`SELECT pg_stat_get_xact_tuples_returned(oid)::INT AS "entryCount"
        FROM pg_class WHERE relname LIKE 'dibs_fold_%'`),
      ).toEqual([{ entryCount: 1 }]);
    },
  );

  test("accepts a value whose decomposition is too long for an index entry", async () => {
    const database = await createAttachedDatabase(schemaSql);
    expect(
      await database.sql(`INSERT INTO users SELECT string_agg(chr(44032 + n * 17), '')
        FROM generate_series(1, 650) AS n RETURNING 1`),
    ).toHaveLength(1);
  });

  test("a pattern's names are looked up", async () => {
    const database = await createAttachedDatabase(
      `${schemaSql}; INSERT INTO users VALUES ('_N"a\\{b}')`,
    );
    const dibs = await openWithFilter(database, { pattern: "[!-~]+" });
    expect(await getRefusalCode(dibs, '_n"A\\{b}')).toBe("TAKEN");
  });
});
