import { expect, test } from "@jest/globals";
import { removePersonalData } from "../../src/policy/personalData.ts";

test.each(["ann(work)@corp.com", "Ann <@corp.com>", "ann%40corp.com"])(
  "the domain of the malformed address %s is removed",
  (input) => {
    expect(removePersonalData(input)).toMatch(/^ann(?!.*corp)/i);
  },
);

test("a handle with a dot is not an address", () => {
  expect(removePersonalData("@ann.lee")).toBe("@ann.lee");
});
