import type { AuthContext } from "better-auth";

/** Resolves to undefined if `promise` has not settled within `timeoutMs`. */
export function waitAtMost<Result>(
  promise: Promise<Result>,
  timeoutMs: number,
): Promise<Result | undefined> {
  const timeout = Promise.withResolvers<undefined>();
  const timer = setTimeout(timeout.resolve, timeoutMs, undefined);
  return Promise.race([promise, timeout.promise]).finally(() => clearTimeout(timer));
}

/** Waits at most `timeoutMs` for `task`, which then continues in the background. */
export async function waitOrDetach(
  auth: AuthContext,
  task: Promise<void>,
  timeoutMs: number,
): Promise<void> {
  if (
    await waitAtMost(
      task.then(() => true),
      timeoutMs,
    )
  )
    return;
  try {
    auth.runInBackground(task);
  } catch {
    // A host's handler may throw outside a request, where the task needs no handler to continue.
  }
}
