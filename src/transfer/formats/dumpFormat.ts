import * as v from "valibot";
import { getErrorMessage, SetupError } from "../../errors.ts";
import { maxUsernameCodeUnits } from "../../policy/normalization.ts";
import { isStorable, isValidNamespace } from "../../registry/validation.ts";
import { computeSizingPlan, sizeSetting } from "../../replica/sizing.ts";
import type { JsonRecord } from "./jsonRecords.ts";

/**
 * `export --all` writes JSON Lines: a header, settings, policies, users as in a plain export, holds and
 * cooldowns, and an end marker. Every line but a user has the key `dibsRecord` and no top-level
 * `username`, so that no reader takes it for a user.
 *
 * Raise the version when an older reader would lose data: it refuses a newer header before writing.
 */
export const dumpVersion = 1;

const lastIdSchema = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const idSchema = v.pipe(lastIdSchema, v.minValue(1));
const textSchema = v.pipe(v.string(), v.nonEmpty(), v.check(isStorable));
/** ISO 8601 in the file, epoch milliseconds once parsed. */
const timeSchema = v.pipe(v.string(), v.transform(Date.parse), v.finite());

/** The key and skeleton are derived from the username on import. */
const claimSchema = v.object({
  id: idSchema,
  username: v.pipe(textSchema, v.maxLength(maxUsernameCodeUnits)),
  externalId: v.nullable(textSchema),
  createdAt: timeSchema,
  heldUntil: v.nullable(timeSchema),
  tokenHash: v.nullable(textSchema),
  coolingUntil: v.nullable(timeSchema),
  ownerId: v.nullable(idSchema),
  ownerExternalId: v.nullable(textSchema),
  namespace: v.optional(v.pipe(v.string(), v.check(isValidNamespace)), ""),
});

/** `restorePolicies` validates the values. */
const policySchema = v.object({
  namespace: v.string(),
  pattern: v.nullable(v.string()),
  patternMessage: v.nullable(v.string()),
  minLength: v.nullable(v.number()),
  maxLength: v.nullable(v.number()),
  refuseProfanity: v.nullable(v.boolean()),
  reserved: v.array(v.string()),
});

const recordSchema = v.variant("dibsRecord", [
  v.object({ dibsRecord: v.literal("header"), version: v.number(), lastId: lastIdSchema }),
  v.object({ dibsRecord: v.literal("setting"), name: v.literal(sizeSetting), value: v.string() }),
  // With `hasMore`, the next record has further entries of this policy.
  v.object({ dibsRecord: v.literal("policy"), policy: policySchema, hasMore: v.boolean() }),
  v.object({ dibsRecord: v.literal("claim"), claim: claimSchema }),
  v.object({ dibsRecord: v.literal("end") }),
]);

export type DumpRecord = v.InferInput<typeof recordSchema>;

/** An error names the field but not its value, which can be a token hash. */
export function parseDumpRecord({ line, object }: JsonRecord): v.InferOutput<typeof recordSchema> {
  try {
    if (object.dibsRecord === "header" && object.version !== dumpVersion)
      throw new Error(
        `Its version is ${String(object.version)}; this release reads ${dumpVersion}.`,
      );
    const { success, output: record, issues } = v.safeParse(recordSchema, object);
    if (!success) throw new Error(`${v.getDotPath(issues[0])} is invalid.`);
    if (record.dibsRecord === "setting") computeSizingPlan(record.value, 0);
    if (
      record.dibsRecord === "claim" &&
      (record.claim.heldUntil ?? record.claim.coolingUntil) === null
    )
      throw new Error("The claim has no expiry time.");
    return record;
  } catch (error) {
    throw new SetupError(`Cannot restore line ${line}. ${getErrorMessage(error)}`);
  }
}

export function isDumpRecord(record: object): record is JsonRecord {
  return (record as Partial<JsonRecord>).object?.dibsRecord !== undefined;
}
