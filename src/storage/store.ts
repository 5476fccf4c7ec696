import type { ClaimRepository } from "./claimRepository.ts";
import type { KeySource } from "./keySource.ts";
import type { PolicyRepository } from "./policyRepository.ts";
import type { SettingsRepository } from "./settingsRepository.ts";

/** An open database. While it is unreachable, every call fails with UNAVAILABLE within seconds. */
export interface Store {
  keySource: KeySource;
  claims: ClaimRepository;
  policies: PolicyRepository;
  settings: SettingsRepository;
  /** How many feed reads, and how many lookups, to keep in flight. It grows with the latency. */
  getPipelineDepth: () => number;
  close(): Promise<void>;
}
