export const exitStatus = {
  success: 0,
  failure: 1,
  usageError: 2,
  rejectedRows: 3,
  refusedName: 3,
} as const;

/** An invalid flag, argument or setting. */
export class UsageError extends Error {
  override readonly name = "UsageError";
}
