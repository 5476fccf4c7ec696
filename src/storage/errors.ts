import { DibsError } from "../errors.ts";

/** A concurrent write invalidated the rows that were read. Read them again and retry. */
export class WriteConflictError extends Error {
  override readonly name = "WriteConflictError";
}

export function createUnavailableError(cause: unknown): DibsError {
  return new DibsError("UNAVAILABLE", "The database is not available. Try again shortly.", {
    cause,
  });
}

export function createReadOnlyError(): DibsError {
  return new DibsError(
    "READ_ONLY",
    "Dibs is attached to an application's own table, so it only checks and suggests names.",
  );
}
