// A user's program. It is copied beside the installed package, type-checked there, and run.
import { createDibs } from "dibs-graphql";
import { type CheckState, createChecker } from "dibs-graphql/client";
import { CountingBloomFilter } from "dibs-graphql/filter";

const dibs = await createDibs({ dataDir: "embedded" });
const { created } = await dibs.registerUser({ username: "Grace" });
const { available } = await dibs.usernameAvailable("grace");
await dibs.close();

const filter = CountingBloomFilter.create({ capacity: 100, falsePositiveRate: 0.01 });
filter.add("grace");

const checked = await new Promise<CheckState>((resolve) => {
  const onChange = (state: CheckState) => state.status === "checking" || resolve(state);
  createChecker({ url: process.argv[2]!, onChange }).check("ada");
});

console.log(
  JSON.stringify({ created, available, inFilter: filter.has("grace"), status: checked.status }),
);

export function assertTypeErrors() {
  // @ts-expect-error
  void dibs.usernameAvailable(1);
  // @ts-expect-error
  filter.add(1);
  // @ts-expect-error
  createChecker({});
}
