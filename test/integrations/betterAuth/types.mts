// Compiled by types.test.ts.
import { betterAuth } from "better-auth";
import { createAuthClient } from "better-auth/client";
import { usernameClient } from "better-auth/client/plugins";
import { username } from "better-auth/plugins";
import { dibsClient } from "../../../src/integrations/betterAuth/client.ts";
import { dibsPlugin } from "../../../src/integrations/betterAuth/index.ts";
import { connectDibs } from "../../../src/remote/index.ts";

const dibs = connectDibs({ url: "http://localhost:4000/graphql", apiKey: "key" });
const body = { username: "marigold" };

const auth = betterAuth({ plugins: [username(), dibsPlugin({ dibs })] });
const reversedAuth = betterAuth({ plugins: [dibsPlugin({ dibs }), username()] });
(await auth.api.isUsernameAvailable({ body, headers: new Headers() }))
  .suggestions satisfies string[];
(await reversedAuth.api.isUsernameAvailable({ body })).refusal?.message satisfies
  | string
  | undefined;
(await auth.api.isUsernameAvailable({ body, asResponse: true })) satisfies Response;
(await auth.api.syncUsernames()).registered satisfies number;
// @ts-expect-error The result is not `any`.
(await auth.api.isUsernameAvailable({ body })).suggestions satisfies number;
(await auth.api.getSession({ headers: new Headers() }))?.user.username satisfies
  | string
  | null
  | undefined;
await auth.api.signInUsername({ body: { ...body, password: "" } });

const client = createAuthClient({ plugins: [usernameClient(), dibsClient()] });
const reversedClient = createAuthClient({ plugins: [dibsClient(), usernameClient()] });
(await client.isUsernameAvailable(body)).data?.suggestions satisfies string[] | undefined;
(await reversedClient.isUsernameAvailable(body)).data?.refusal?.code satisfies string | undefined;
// @ts-expect-error The result is not `any`.
(await client.isUsernameAvailable(body)).data?.suggestions satisfies number | undefined;
await client.signIn.username({ ...body, password: "" });
