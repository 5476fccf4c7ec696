import { createDibs as createRegistry } from "./dibs.ts";
import type { Dibs as Registry, DibsOptions } from "./dibs.ts";
import { publicSdl } from "./graphql/publicSchema.ts";
import { createEmbeddedResolvers } from "./integrations/embeddedResolvers.ts";
import type { EmbeddedResolvers } from "./integrations/embeddedResolvers.ts";
import { silentLog } from "./log.ts";

export { DibsError, SetupError } from "./errors.ts";
export type { DibsOptions } from "./dibs.ts";
export type { Log } from "./log.ts";
export type * from "./publicTypes.ts";

export interface Dibs extends Registry {
  /** `usernameAvailable` and `usernamesAvailable`, in a Query type that Apollo merges with yours. */
  typeDefs: string;
  /** The resolvers of `typeDefs`. They need no context and apply no rate limit. */
  resolvers: EmbeddedResolvers;
}

/** Opens the database, and migrates it if necessary. Call `close` to release it. */
export async function createDibs(options: DibsOptions = {}): Promise<Dibs> {
  const registry = await createRegistry(options);
  const resolvers = createEmbeddedResolvers(registry, options.log ?? silentLog);
  return Object.assign(registry, { typeDefs: publicSdl, resolvers });
}
