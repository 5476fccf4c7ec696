import { expect, test } from "@jest/globals";
import { createPolicy } from "../../src/policy/policy.ts";

test.each([
  ["ascii", "ab", "TOO_SHORT", 3],
  ["ascii", "a".repeat(31), "TOO_LONG", 30],
  ["ascii", "ann lee", "INVALID_ASCII_CHARACTER", null],
  ["ascii", "_ann", "MISPLACED_SEPARATOR", null],
  ["ascii", "1234", "ONLY_DIGITS", null],
  ["ascii", "admin", "RESERVED", null],
  ["unicode", "ann lee", "INVALID_CHARACTER", null],
  ["unicode", "1\u0301ann", "MISPLACED_MARK", null],
  ["unicode", "annд", "MIXED_SCRIPTS", null],
  ["unicode", "1שלום", "MIXED_DIRECTIONS", null],
] as const)("under %s, %j has the reason %s and the limit %s", (alphabet, name, reason, limit) => {
  const { refusal } = createPolicy({ alphabet }).validateUsername(name);
  expect(refusal).toMatchObject({ reason, limit });
});
