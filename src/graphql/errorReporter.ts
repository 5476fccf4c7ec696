import { DibsError } from "../errors.ts";
import { createLogThrottle, type Log } from "../log.ts";

/** Logs the cause of an error, and returns the message and code that are safe to send. */
export type ReportError = (error: unknown) => { message: string; code: string };

/** An outage fails every request with the same error, so each code is logged at most once in ten seconds. */
export function createErrorReporter(log: Log): ReportError {
  const countFailure = createLogThrottle();

  function logThrottled(code: string, message: string, err: unknown): void {
    const failures = countFailure(code);
    if (failures !== undefined) log.error({ code, err, failures }, message);
  }

  return (error) => {
    if (error instanceof DibsError) {
      const { code, message, cause } = error;
      if (code === "UNAVAILABLE" || cause !== undefined) logThrottled(code, message, cause);
      return { message, code };
    }
    const masked = { message: "Internal server error.", code: "INTERNAL_SERVER_ERROR" };
    logThrottled(masked.code, masked.message, error);
    return masked;
  };
}
