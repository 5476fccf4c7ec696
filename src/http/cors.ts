import type { IncomingHttpHeaders } from "node:http";

const loopbackOrigin = /^https?:\/\/(([\w-]+\.)*localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/;

export type Cors = ReturnType<typeof createCors>;

/** Undefined allows loopback origins, and "*" allows all. */
export function createCors(origins: string[] | undefined) {
  function isOriginAllowed(origin: string): boolean {
    return origins
      ? origins.includes(origin) || origins.includes("*")
      : loopbackOrigin.test(origin);
  }

  return {
    getResponseHeaders(origin: string): string[] {
      if (!isOriginAllowed(origin)) return ["vary", "origin"];
      // A flat literal, because `Array.prototype.flat` is slow and this runs for each browser request.
      return [
        "vary",
        "origin",
        "access-control-allow-origin",
        origin,
        "access-control-expose-headers",
        "retry-after",
      ];
    },

    getPreflightHeaders(headers: IncomingHttpHeaders): string[] {
      return Object.entries({
        "access-control-allow-methods": "GET, POST",
        "access-control-allow-headers": headers["access-control-request-headers"] ?? "",
        "access-control-max-age": "7200",
      }).flat();
    },

    /**
     * True for a GET from a GraphQL client that may read the response, as urql sends by default. No
     * link, image or form has this Accept header, and a script elsewhere shows its origin or mode.
     */
    isCsrfSafeGet({ accept, origin, "sec-fetch-mode": mode }: IncomingHttpHeaders): boolean {
      return (
        accept?.includes("application/graphql-response+json") === true &&
        mode !== "no-cors" &&
        (origin === undefined || isOriginAllowed(origin))
      );
    },
  };
}
