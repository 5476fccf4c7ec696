import type { IncomingMessage } from "node:http";
import ipaddr from "ipaddr.js";
import { LRUCache } from "lru-cache";
import proxyAddress from "proxy-addr";
import { getErrorMessage, SetupError } from "../errors.ts";
import type { Log } from "../log.ts";

const octet = /(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)/.source;
const nonZeroGroup = /[1-9a-f][\da-f]{0,3}/.source;
const group = `(?:${nonZeroGroup}|0)`;
const canonicalIpv4 = new RegExp(`^${octet}(?:\\.${octet}){3}$`);
/** Captures the /64 prefix. A non-zero first group excludes IPv4-mapped addresses. */
const canonicalIpv6 = new RegExp(
  `^(${nonZeroGroup}(?::${group}){3})(?:(?::${group}){4}|:(?::${group}){1,3})$`,
);
const singleAddress = /^[^ ,]+$/;

/** An IPv4 address, or an IPv6 /64, which is what one subscriber is assigned. */
export function getRateLimitKey(address: string): string | undefined {
  // Proxies write these two forms, which a pattern matches much faster than ipaddr.js parses them.
  if (canonicalIpv4.test(address)) return address;
  const prefix = canonicalIpv6.exec(address)?.[1];
  if (prefix) return `${prefix}::/64`;

  // Some proxies add the port.
  const host = address.replace(/^\[(.+)\](?::\d+)?$|^([\d.]+):\d+$/, "$1$2");
  if (!ipaddr.isValid(host)) return undefined;
  const parsed = ipaddr.process(host);
  if (!(parsed instanceof ipaddr.IPv6)) return parsed.toString();
  const prefixGroups = parsed.parts.slice(0, 4).map((part) => part.toString(16));
  return `${prefixGroups.join(":")}::/64`;
}

function compileProxyTrust(trustProxy: string[]): (address: string, hop: number) => boolean {
  // proxy-addr would read the integer 1 as the address 0.0.0.1.
  const hopCount = trustProxy.find((entry) => /^\d+$/.test(entry));
  if (hopCount && trustProxy.length === 1) return (_, hop) => hop < Number(hopCount);
  try {
    if (hopCount) throw new Error(`${hopCount} is in a list`);
    const isTrusted = proxyAddress.compile(trustProxy);
    // The same few proxies recur in every request, and proxy-addr parses an address at each call.
    const trustedAddresses = new LRUCache<string, true>({ max: 256 });
    return (address, hop) => {
      if (trustedAddresses.get(address)) return true;
      if (!isTrusted(address, hop)) return false;
      trustedAddresses.set(address, true);
      return true;
    };
  } catch (error) {
    throw new SetupError(
      `DIBS_TRUST_PROXY must be one hop count, or addresses and ranges: ${getErrorMessage(error)}`,
    );
  }
}

/** Finds the rate-limit key of the client behind a trusted proxy, if any. */
export function createForwardedClientFinder(trustProxy: string[], log: Log) {
  const isTrusted = compileProxyTrust(trustProxy);
  let hasWarned = false;

  return (request: IncomingMessage): string | undefined => {
    const chain = request.headers["x-forwarded-for"] as string | undefined;
    if (chain === undefined) return undefined;
    const peer = request.socket.remoteAddress ?? "";
    if (isTrusted(peer, 0)) {
      // Behind one proxy the header is the client's address, so there is no chain to traverse.
      return getRateLimitKey(singleAddress.test(chain) ? chain : proxyAddress(request, isTrusted));
    }
    if (!hasWarned) {
      hasWarned = true;
      log.warn(
        { peer },
        "Ignored X-Forwarded-For from a peer that is not trusted. If it is your proxy, add it to DIBS_TRUST_PROXY, or all its clients will share one rate limit.",
      );
    }
    return undefined;
  };
}
