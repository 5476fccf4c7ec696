export type RefusalCode =
  | "TOO_SHORT"
  | "TOO_LONG"
  | "INVALID"
  | "RESERVED"
  | "TAKEN"
  | "LOOKALIKE"
  | "HELD"
  | "COOLING_DOWN"
  | "NOT_FOUND"
  | "EXTERNAL_ID_IN_USE"
  | "USERNAME_CHANGED";

/** One value for each distinct message, so that a client can translate it. */
export type RefusalReason =
  | Exclude<RefusalCode, "INVALID">
  | "INVALID_ASCII_CHARACTER"
  | "INVALID_CHARACTER"
  | "MISPLACED_MARK"
  | "MIXED_SCRIPTS"
  | "MIXED_DIRECTIONS"
  | "MISPLACED_SEPARATOR"
  | "ONLY_DIGITS"
  | "PATTERN_MISMATCH"
  | "PROFANITY";

/** An expected rejection, not an error. `message` is written for end users. */
export interface Refusal {
  readonly code: RefusalCode;
  readonly reason: RefusalReason;
  readonly message: string;
  /** The length limit, for TOO_SHORT and TOO_LONG. */
  readonly limit: number | null;
}

function createRefusal(
  code: RefusalCode,
  reason: RefusalReason,
  message: string,
  limit: number | null = null,
): Refusal {
  return Object.freeze({ code, reason, message, limit });
}

const createSimpleRefusal = (code: RefusalCode & RefusalReason, message: string): Refusal =>
  createRefusal(code, code, message);

export const createInvalidRefusal = (reason: RefusalReason, message: string): Refusal =>
  createRefusal("INVALID", reason, message);

export function createLengthRefusal(code: "TOO_SHORT" | "TOO_LONG", limit: number): Refusal {
  const bound = code === "TOO_SHORT" ? "least" : "most";
  const message = `Use at ${bound} ${limit} character${limit === 1 ? "" : "s"}.`;
  return createRefusal(code, code, message, limit);
}

export const refusals = {
  reserved: createSimpleRefusal("RESERVED", "That username is reserved."),
  profanity: createRefusal("RESERVED", "PROFANITY", "That username is not allowed."),
  taken: createSimpleRefusal("TAKEN", "That username is taken."),
  lookalike: createSimpleRefusal(
    "LOOKALIKE",
    "That username looks too much like one that is taken.",
  ),
  held: createSimpleRefusal("HELD", "Someone is signing up with that username right now."),
  coolingDown: createSimpleRefusal(
    "COOLING_DOWN",
    "That username was given up recently and is not free yet.",
  ),
  notFound: createSimpleRefusal("NOT_FOUND", "There is no such user."),
  externalIdInUse: createSimpleRefusal(
    "EXTERNAL_ID_IN_USE",
    "That account already has another username.",
  ),
  usernameChanged: createSimpleRefusal(
    "USERNAME_CHANGED",
    "The account's username has changed in the meantime.",
  ),
};

/** Anonymous clients see a name in cooldown as taken, so that deletions are not disclosed. */
export function toPublicRefusal(refusal: Refusal): Refusal {
  return refusal.code === "COOLING_DOWN" ? refusals.taken : refusal;
}
