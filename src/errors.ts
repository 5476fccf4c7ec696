export type ErrorCode =
  | "UNAUTHENTICATED"
  | "FORBIDDEN"
  | "BAD_USER_INPUT"
  | "RATE_LIMITED"
  | "READ_ONLY"
  | "CONSTRAINT_VIOLATION"
  | "UNAVAILABLE";

/** A failed operation. The message is sent to clients; details for the operator belong in `cause`. */
export class DibsError extends Error {
  override readonly name = "DibsError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A configuration or environment error. Its one-line message may contain paths and table names. */
export class SetupError extends Error {
  override readonly name = "SetupError";
}

export function getErrorMessage(error: unknown): string {
  return Error.isError(error) ? error.message : String(error);
}

/** The operator-facing message of an error, which a `DibsError` keeps in its cause. */
export function getCauseMessage(error: unknown): string {
  return getErrorMessage((Error.isError(error) && error.cause) || error);
}
