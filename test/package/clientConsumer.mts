// A user's program. It is type-checked and run with dibs-client installed, and no server package.
import { type CheckState, createChecker } from "dibs-client";
import type { useUsernameCheck } from "dibs-client/react";
import { connectDibs, DibsError, type User } from "dibs-client/remote";

const [url, apiKey] = process.argv.slice(2) as [string, string];
const dibs = connectDibs({ url, apiKey });
const user: User = (await dibs.registerUser({ username: "Grace" })).user!;
const errorCode = await dibs.user({}).catch((error) => error instanceof DibsError && error.code);

const { status } = await new Promise<CheckState>((resolve) => {
  const onChange = (state: CheckState) => state.status === "checking" || resolve(state);
  createChecker({ url, onChange }).check("grace");
});
console.log(JSON.stringify({ username: user.username, errorCode, status }));

export async function assertTypeErrors(useCheck: typeof useUsernameCheck) {
  // @ts-expect-error
  void dibs.registerUser({ name: "Grace" });
  // @ts-expect-error
  (await dibs.policy()).minLength satisfies string;
  // @ts-expect-error
  createChecker({});
  // @ts-expect-error
  useCheck("", { url }).status satisfies number;
}
