import { expect, test } from "@jest/globals";
import { parseDumpRecord } from "../../src/transfer/formats/dumpFormat.ts";

const hold = {
  id: 1,
  username: "wren",
  externalId: null,
  createdAt: "1970-01-01T00:00:01.000Z",
  heldUntil: "1970-01-01T00:00:02.000Z",
  tokenHash: "hash",
  coolingUntil: null,
  ownerId: null,
  ownerExternalId: null,
};
const createClaimRecord = (fields) => ({ dibsRecord: "claim", claim: { ...hold, ...fields } });

test("a claim's times are parsed to epoch milliseconds", () => {
  expect(parseDumpRecord({ line: 7, object: createClaimRecord({}) })).toEqual(
    createClaimRecord({ createdAt: 1_000, heldUntil: 2_000, namespace: "" }),
  );
});

test.each([
  ["dibsRecord is invalid.", { dibsRecord: "other" }],
  ["lastId is invalid.", { dibsRecord: "header", version: 1, lastId: -1 }],
  ["Its version is 2; this release reads 1.", { dibsRecord: "header", version: 2 }],
  ["name is invalid.", { dibsRecord: "setting", name: "attached", value: "{}" }],
  ["claim is invalid.", { dibsRecord: "claim" }],
  ["claim.id is invalid.", createClaimRecord({ id: 0 })],
  ["claim.username is invalid.", createClaimRecord({ username: "a\0" })],
  ["claim.externalId is invalid.", createClaimRecord({ externalId: "" })],
  ["claim.heldUntil is invalid.", createClaimRecord({ heldUntil: "soon" })],
  ["The claim has no expiry time.", createClaimRecord({ heldUntil: null })],
])("an invalid record is refused with: %s", (message, object) => {
  expect(() => parseDumpRecord({ line: 7, object })).toThrow(`Cannot restore line 7. ${message}`);
});
