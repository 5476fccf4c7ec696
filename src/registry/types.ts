import type { Refusal } from "../policy/refusal.ts";

export type AnsweredBy = "POLICY" | "FILTER" | "DATABASE";

export interface Availability {
  /** As it would be stored: trimmed, with its letter case. */
  username: string;
  available: boolean;
  refusal: Refusal | null;
  answeredBy: AnsweredBy;
}

/** Where a check needs no API key. */
export type PublicNamespaces = "default" | "all" | "none";

export interface CheckCounts {
  total: number;
  byPolicy: number;
  byFilter: number;
  byDatabase: number;
  falsePositives: number;
  feedReads: number;
}

export interface User {
  id: string;
  username: string;
  externalId: string | null;
  createdAt: Date;
  /** Empty in the default namespace. */
  namespace: string;
}

export interface UserPage {
  nodes: User[];
  pageInfo: { hasNextPage: boolean; endCursor: string | null };
}

export interface Hold {
  username: string;
  token: string;
  expiresAt: Date;
}

/** Null counts as omitted, so GraphQL arguments can be passed unchanged. */
export type Optional<Fields> = { [Name in keyof Fields]?: Fields[Name] | null | undefined };

/** Omitted or empty, the default namespace. The methods of `dibs.namespace(name)` ignore it. */
export type NamespaceInput = Optional<{ namespace: string }>;

/** Beside `namespace`, `user` takes exactly one field, and `deleteUser` at least one. */
export type UserSelector = NamespaceInput &
  Optional<{ id: string; username: string; externalId: string }>;

export type NameOptions = NamespaceInput & Optional<{ allowReserved: boolean }>;

export type RenameOptions = NameOptions &
  Optional<{
    holdToken: string;
    /** Refuse unless the account has this name, or already the new one. Empty expects no name. */
    expectedUsername: string;
  }>;

export type RegisterUserInput = { username: string } & NameOptions &
  Optional<{ externalId: string; holdToken: string }>;

export type SetUsernameInput = { username: string; externalId: string } & RenameOptions &
  Optional<{
    /** Stores an existing account's name as an import does: despite the policy and look-alikes. */
    allowOffPolicy: boolean;
  }>;

/** Whose claims a check treats as available. */
export type CheckOptions = Optional<{
  holdToken: string;
  /** That account's own name, hold or cooldown counts as available. */
  externalId: string;
}>;

export type RenameUserInput = { newUsername: string } & RenameOptions &
  Optional<{ id: string; externalId: string }>;

export type HoldUsernameInput = { username: string } & NameOptions &
  Optional<{
    seconds: number;
    /** The hold does not expire, and `seconds` is ignored. */
    untilReleased: boolean;
    externalId: string;
  }>;

export interface UserResult {
  user: User | null;
  refusal: Refusal | null;
}

export interface RegisterUserResult extends UserResult {
  /** False for a refusal, and for a retry that returns the existing user. */
  created: boolean;
}

export interface HoldUsernameResult {
  hold: Hold | null;
  refusal: Refusal | null;
}

export interface Explanation {
  key: string;
  probes: { position: number; count: number }[];
  block: number[];
  mightExist: boolean;
  exists: boolean;
  /** Null if look-alikes are allowed or the policy refuses the name. */
  skeleton: Pick<Explanation, "probes" | "block" | "mightExist"> | null;
  /** The refusal that a check would return. */
  refusal: Refusal | null;
}

export interface UserMethods {
  /** Safe to retry with the same `externalId`. */
  registerUser(input: RegisterUserInput): Promise<RegisterUserResult>;
  /** The user must match every field that is set. Safe to retry with `id` or `externalId`. */
  deleteUser(selector: UserSelector): Promise<UserResult>;
  /** Finds the user by exactly one of `id` and `externalId`. */
  renameUser(input: RenameUserInput): Promise<UserResult>;
  /** Registers or renames, so that the account has this name. Retry with `expectedUsername`. */
  setUsername(input: SetUsernameInput): Promise<RegisterUserResult>;
  /** A retry with the same `externalId` replaces the hold and returns a new token. */
  holdUsername(input: HoldUsernameInput): Promise<HoldUsernameResult>;
  /** Returns false if the token matches no active hold. */
  releaseHold(token: string): Promise<boolean>;
  /** Ends a hold or a cooldown without its token. Returns false if there is neither. */
  releaseUsername(username: string, namespace?: string | null): Promise<boolean>;
  user(selector: UserSelector): Promise<User | null>;
  /** In ascending order of id. */
  users(page?: NamespaceInput & Optional<{ first: number; after: string }>): Promise<UserPage>;
}
