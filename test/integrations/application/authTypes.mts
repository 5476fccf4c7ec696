// Only type-checked. The declarations of dibs-client are bundled separately from the server's.
import { betterAuth } from "better-auth";
import { createAuthClient } from "better-auth/client";
import { usernameClient } from "better-auth/client/plugins";
import { username } from "better-auth/plugins";
import { dibsPlugin } from "dibs-client/better-auth";
import { dibsClient } from "dibs-client/better-auth/client";
import { createDibs } from "dibs-graphql";
import { dibsClient as serverPackageClient } from "dibs-graphql/better-auth/client";

const { api } = betterAuth({ plugins: [username(), dibsPlugin({ dibs: await createDibs() })] });
const { registered } = await api.syncUsernames();
registered satisfies number;
// @ts-expect-error
registered satisfies string;

serverPackageClient satisfies typeof dibsClient;
const authClient = createAuthClient({ plugins: [usernameClient(), dibsClient()] });
const { suggestions } = (await authClient.isUsernameAvailable({ username: "ada" })).data!;
suggestions satisfies string[];
// @ts-expect-error
suggestions satisfies number[];
