import { createReadStream } from "node:fs";
import { describe, expect, test } from "@jest/globals";
import { CountingBloomFilter } from "../../src/filter/index.ts";

describe.each(["0.1.0", "0.2.0"])("a saved filter of release %s", (release) => {
  async function loadFixture() {
    const directory = `${import.meta.dirname}/../fixtures/release/${release}`;
    const { savedFilterKeys: keys } = await import(`${directory}/contents.ts`);
    const filter = await CountingBloomFilter.load(createReadStream(`${directory}/saved.filter`));
    return { filter, keys };
  }

  test("contains every key", async () => {
    const { filter, keys } = await loadFixture();
    expect(keys.filter((key) => !filter.has(key))).toEqual([]);
  });

  test("is empty once every key is removed", async () => {
    const { filter, keys } = await loadFixture();
    for (const key of keys) filter.remove(key);
    expect({ size: filter.size, fill: filter.fill }).toEqual({ size: 0, fill: 0 });
  });
});
