import type pg from "pg";
import { SetupError } from "../../errors.ts";

const defaultConnectTimeoutSeconds = 5;
/** Node.js timers overflow above this. */
const maxTimeoutMs = 2 ** 31 - 1;
const verifiedSslModes = ["allow", "prefer", "require", "verify-ca", "verify-full"];
const sslModes = ["disable", "no-verify", ...verifiedSslModes];

/** Not `new URL`, which rejects the empty host of a Unix socket URL with a user. */
function splitUrl(url: string): { base: string; parameters: URLSearchParams } {
  const [base = "", ...query] = url.split("?");
  return { base, parameters: new URLSearchParams(query.join("?")) };
}

/** Spaces are encoded as "+", so that pg does not encode the URL a second time. */
function joinUrl(base: string, parameters: URLSearchParams): string {
  return parameters.size > 0 ? `${base}?${parameters.toString()}` : base;
}

/** Applies the libpq parameters that pg ignores or misreads. */
export function parseConnectionUrl(url: string): pg.ClientConfig {
  const { base, parameters } = splitUrl(url);
  const originalQuery = parameters.toString();

  const timeout = parameters.get("connect_timeout") || process.env["PGCONNECT_TIMEOUT"];
  const timeoutSeconds = Number(timeout || defaultConnectTimeoutSeconds);
  if (!Number.isInteger(timeoutSeconds)) {
    throw new SetupError(`connect_timeout must be an integer in seconds, got "${timeout}".`);
  }

  const sslMode = parameters.get("sslmode");
  if (sslMode && !sslModes.includes(sslMode)) {
    throw new SetupError(`sslmode must be one of ${sslModes.join(", ")}, got "${sslMode}".`);
  }
  if (parameters.get("sslrootcert") === "system") {
    parameters.delete("sslrootcert");
    parameters.set("sslmode", "verify-full");
  } else if (verifiedSslModes.includes(sslMode!) && parameters.get("uselibpqcompat") !== "true") {
    // pg 8 verifies in these modes too, but prints a warning, and pg 9 will stop verifying.
    parameters.set("sslmode", "verify-full");
  }
  // pg's own timeout closes the socket without cancelling the statement.
  parameters.delete("query_timeout");

  return {
    connectionString: parameters.toString() === originalQuery ? url : joinUrl(base, parameters),
    // As in libpq, zero or less disables the timeout.
    connectionTimeoutMillis: Math.min(Math.max(timeoutSeconds, 0) * 1000, maxTimeoutMs),
  };
}

/**
 * The URL to use if `host` does not support TLS, or undefined if TLS is mandatory. Across a network
 * the fallback would let an attacker bypass verification, so there it needs uselibpqcompat=true.
 */
export function getPlaintextFallbackUrl(url: string, host: string): string | undefined {
  const { base, parameters } = splitUrl(url);
  const sslMode = parameters.get("sslmode") ?? process.env["PGSSLMODE"];
  const isOptional = sslMode === "prefer" || sslMode === "allow";
  const isLocal = /^(\/.*|localhost|127(\.\d+){3}|::1)$/.test(host);
  if (!isOptional || !(isLocal || parameters.get("uselibpqcompat") === "true")) return undefined;
  if (parameters.get("sslrootcert") === "system") return undefined;
  parameters.set("sslmode", "disable");
  return joinUrl(base, parameters);
}

export function isTlsUnsupportedError(error: unknown): boolean {
  return (error as Error).message === "The server does not support SSL connections";
}

/** A sentence to append to a connection error, or "" if the error is not about TLS. */
export function getTlsRemedy(error: unknown): string {
  if (isTlsUnsupportedError(error)) return ". To connect without TLS, set sslmode=disable.";
  return /CERT|UNABLE_TO_VERIFY/.test((error as { code?: string }).code ?? "")
    ? ". Set sslrootcert=FILE to the server's CA certificate. To encrypt without verification, as " +
        "libpq does, set sslmode=require&uselibpqcompat=true."
    : "";
}
