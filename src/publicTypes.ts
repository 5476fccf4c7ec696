// The types that both dibs-graphql and dibs-graphql/remote export.
export type { NamespaceMethods } from "./dibs.ts";
export type { ErrorCode } from "./errors.ts";
export type { Refusal, RefusalCode, RefusalReason } from "./policy/refusal.ts";
export type { PolicyDescription, UpdatePolicyInput } from "./registry/policyTypes.ts";
export type {
  AnsweredBy,
  Availability,
  CheckCounts,
  CheckOptions,
  Explanation,
  Hold,
  HoldUsernameInput,
  HoldUsernameResult,
  RegisterUserInput,
  RegisterUserResult,
  RenameUserInput,
  SetUsernameInput,
  User,
  UserPage,
  UserResult,
  UserSelector,
} from "./registry/types.ts";
export type { FilterSizeInput, FilterStatus, Reconciliation } from "./replica/types.ts";
