// Type-checked beside the installed package, then run.
import { registerHooks } from "node:module";
import type { Dibs } from "dibs-graphql";
import type { User } from "dibs-graphql/remote";

const loadedPackages = new Set<string>();
registerHooks({
  load(url, context, nextLoad) {
    const name = url.match(/.*node_modules\/([^/]+)/)?.[1];
    if (name) loadedPackages.add(name);
    return nextLoad(url, context);
  },
});

const { connectDibs } = await import("dibs-graphql/remote");
const remote = connectDibs({ url: process.argv[2]!, apiKey: process.argv[3]! });
const dibs: Pick<Dibs, "registerUser" | "usernameAvailable"> = remote;
const user: User = (await dibs.registerUser({ username: "Grace" })).user!;
const { available } = await dibs.usernameAvailable("grace");

// The client is left open: its idle connection must not keep the process alive.
console.log(
  JSON.stringify({ username: user.username, available, loadedPackages: [...loadedPackages] }),
);

export function callWithWrongTypes() {
  // @ts-expect-error
  void remote.registerUser({ name: "Grace" });
}
