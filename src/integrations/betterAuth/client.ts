import type { BetterFetchOption, BetterFetchResponse } from "better-auth/client";
import type { UsernameAvailability } from "./availability.ts";

export type { UsernameAvailability };

type FetchOptions = Omit<BetterFetchOption, "throw"> & { throw?: false };

export interface DibsClientPlugin {
  id: "dibs";
  getActions(): {
    /** Merged with `usernameClient`'s type. An overload with a parameter of a literal type is tried first. */
    isUsernameAvailable(
      input: { username: string; fetchOptions?: FetchOptions },
      options?: FetchOptions,
      _precedence?: null,
    ): Promise<BetterFetchResponse<UsernameAvailability, { code?: string; message?: string }>>;
  };
}

/** Adds `refusal` and `suggestions` to the type of `isUsernameAvailable`. It has no effect at run time. */
export function dibsClient(): DibsClientPlugin {
  return { id: "dibs" } as DibsClientPlugin;
}
