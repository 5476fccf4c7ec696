import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import ipaddr from "ipaddr.js";
import proxyAddress from "proxy-addr";
import { createForwardedClientFinder, getRateLimitKey } from "../../src/http/clientAddress.ts";

function getExpectedKey(address) {
  if (!ipaddr.isValid(address)) return undefined;
  const parsed = ipaddr.process(address);
  if (parsed.kind() === "ipv4") return parsed.toString();
  return `${parsed.toNormalizedString().split(":", 4).join(":")}::/64`;
}

const joinParts = (parts, separator, minLength, maxLength) =>
  fc.array(fc.constantFrom(...parts), { minLength, maxLength }).map((list) => list.join(separator));
const octets = ["0", "1", "10", "99", "199", "249", "255", "256", "010", "08", "0x1"];
const groups = ["0", "0", "1", "db8", "2001", "ffff", "0db8", "FFFF", "00", "12345"];
const addresses = fc.oneof(
  fc.ipV4(),
  fc.ipV4Extended(),
  fc.ipV6(),
  joinParts(octets, ".", 3, 5),
  joinParts(groups, ":", 7, 9),
  fc
    .tuple(joinParts(groups, ":", 0, 5), joinParts(groups, ":", 0, 5))
    .map((halves) => halves.join("::")),
  fc.constantFrom("0:0:0:0:0:ffff:c000:201", "0:0:0:0::ffff:c000:201", "fe80:0:0:0::1%eth0", ""),
);

test("the rate-limit key of any address agrees with ipaddr.js", async () => {
  for (const address of await fc.sample(addresses, { seed: 20270107, numRuns: 5000 })) {
    expect({ address, key: getRateLimitKey(address) }).toEqual({
      address,
      key: getExpectedKey(address),
    });
  }
});

test("the client of any X-Forwarded-For chain agrees with proxy-addr", async () => {
  const trustProxy = ["10.0.0.0/8", "fd00::/8"];
  const isTrusted = proxyAddress.compile(trustProxy);
  const findClient = createForwardedClientFinder(trustProxy, { warn() {} });
  const hops = fc.constantFrom("10.0.0.1", "::ffff:10.0.0.2", "fd00::1", "192.0.2.1");
  const entries = fc.tuple(fc.oneof(hops, addresses), fc.constantFrom("", "", ",", ", ", " "));
  const requests = fc.tuple(hops, fc.array(entries, { maxLength: 3 }));
  for (const [peer, chain] of await fc.sample(requests, { seed: 20270107, numRuns: 2000 })) {
    const headers = { "x-forwarded-for": chain.flat().join("") };
    const request = { headers, socket: { remoteAddress: peer } };
    const key = isTrusted(peer, 0) ? getRateLimitKey(proxyAddress(request, isTrusted)) : undefined;
    expect({ request, key: findClient(request) }).toEqual({ request, key });
  }
});
