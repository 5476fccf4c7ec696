import { readFileSync } from "node:fs";
import { expect, test } from "@jest/globals";

// Retrying a delete by username alone could delete whoever registered the name meanwhile.
test.each(["README.md", "src/web/playground/examples.graphql", "src/web/operations.graphql"])(
  "%s deletes users by id or externalId",
  (path) => {
    const calls = readFileSync(path, "utf8").match(/deleteUser\([^)]*\)/g) ?? [];
    expect(calls).not.toHaveLength(0);
    for (const call of calls) expect(call).toMatch(/\b(id|externalId):/);
  },
);
