import { expect, test } from "@jest/globals";
import { describeEachDatabase } from "../harness/databases.ts";
import { openTestStore } from "./helpers.ts";

describeEachDatabase("SettingsRepository contract", (createDatabase) => {
  test.each([
    ["filterSize", '{"capacity":5}', '{"capacity":5}'],
    ["keyVersion", "1@20", "1@20"],
    ["refusingLookalikes:a", 1_800_000_000_000, "1800000000000"],
    ["feedCheckpoints", [{ cursor: "a", recordedAtMs: 1 }], '[{"cursor":"a","recordedAtMs":1}]'],
  ])("%s keeps its type and its stored format", async (name, value, expectedText) => {
    const database = await createDatabase();
    const { settings } = await openTestStore(database);
    await settings.write(name, value);
    expect((await settings.read()).values[name]).toEqual(value);
    const rows = await database.sql(`SELECT value FROM settings WHERE name = '${name}'`);
    expect(rows).toEqual([{ value: expectedText }]);
  });

  test("a write replaces the previous value", async () => {
    const { settings } = await openTestStore(await createDatabase());
    await settings.write("filterSize", "old");
    await settings.write("filterSize", "new");
    expect((await settings.read()).values.filterSize).toBe("new");
  });

  test("null deletes a setting", async () => {
    const { settings } = await openTestStore(await createDatabase());
    await settings.write("filterSize", "old");
    await settings.write("filterSize", null);
    expect((await settings.read()).values).not.toHaveProperty("filterSize");
  });
});
