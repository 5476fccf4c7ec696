import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { EntryText } from "../../src/policy/entryText.ts";
import { ReservedList } from "../../src/policy/reserved.ts";

const createText = (characters) =>
  fc.string({ unit: fc.constantFrom(...characters.split("")), minLength: 1, maxLength: 6 });

const removeSeparators = (text) => text.replaceAll(/[. ]/g, "") || text;

function matchesEntry(entry, name) {
  if (!/[=*]/.test(entry)) return removeSeparators(entry) === removeSeparators(name);
  const parts = entry.replace("=", "").split("*");
  return new RegExp(`^${parts.map(RegExp.escape).join(".*")}$`).test(name);
}

test.each([0, 2_001])(
  "beside %i other entries, the indexes agree with a scan of the entries",
  async (otherCount) => {
    const otherEntries = Array.from({ length: otherCount }, (_, index) => `x${index}`);
    const entryArbitrary = fc
      .tuple(fc.constantFrom("", "="), createText("aail. *"))
      .map((parts) => parts.join(""));
    const property = fc.property(
      fc.array(entryArbitrary, { maxLength: 8 }),
      fc.array(createText("aail. "), { minLength: 30, maxLength: 30 }),
      (entries, names) => {
        const list = new ReservedList(new EntryText([...otherEntries, ...entries].join("\n")));
        expect(names.filter((name) => list.matchesName("key", name, () => true))).toEqual(
          names.filter((name) => entries.some((entry) => matchesEntry(entry, name))),
        );
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 300 });
  },
);
