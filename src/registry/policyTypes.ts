import type { PolicyRules } from "../policy/policy.ts";
import type { Optional } from "./types.ts";

export interface PolicyDescription extends PolicyRules {
  /** The entries stored for the namespace `*`, then those of this namespace. */
  readonly reserved: string[];
}

/** A field that is omitted or null keeps its stored value. */
export type UpdatePolicyInput = Optional<
  PolicyRules & {
    /** `*` applies to every namespace. */
    namespace: string;
    addReserved: string[];
    removeReserved: string[];
    /** Deletes the namespace's overrides and entries before the other fields are applied. */
    reset: boolean;
  }
>;

export interface PolicyMethods {
  /** The policy in effect on this instance. */
  policy: (namespace?: string | null) => Promise<PolicyDescription>;
  /** Stores overrides, which this instance applies at once and the others in about a second. */
  updatePolicy: (input: UpdatePolicyInput) => Promise<PolicyDescription>;
}
