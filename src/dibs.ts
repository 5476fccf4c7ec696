import { resolve } from "node:path";
import { PeriodicTaskScheduler } from "./concurrency/scheduler.ts";
import { libraryOptions, type OptionsInput } from "./config/options.ts";
import { parseOptions } from "./config/parseOptions.ts";
import { type Log, silentLog } from "./log.ts";
import { createClaimMaintenance } from "./maintenance/claimMaintenance.ts";
import { scheduleFeedMaintenance } from "./maintenance/feedMaintenance.ts";
import { createPolicy } from "./policy/policy.ts";
import { createAccountCheck } from "./registry/accountCheck.ts";
import { AvailabilityService } from "./registry/availabilityService.ts";
import { GroupCommit } from "./registry/groupCommit.ts";
import { PolicyCache } from "./registry/policyCache.ts";
import { createPolicySelector } from "./registry/policySelector.ts";
import { createPolicyService } from "./registry/policyService.ts";
import type { PolicyMethods } from "./registry/policyTypes.ts";
import type {
  Availability,
  CheckCounts,
  CheckOptions,
  Explanation,
  PublicNamespaces,
  UserMethods,
} from "./registry/types.ts";
import { createUserLoader } from "./registry/userLoader.ts";
import { createUserService } from "./registry/userService.ts";
import { bindNamespace } from "./registry/validation.ts";
import { FilterManager } from "./replica/filterManager.ts";
import { Replica } from "./replica/replica.ts";
import type { FilterSizeInput, FilterStatus, Reconciliation } from "./replica/types.ts";
import { openStore } from "./storage/open.ts";
import { requireAttachedSource } from "./storage/requireAttached.ts";
import { SharedSettings } from "./storage/sharedSettings.ts";

export interface DibsOptions extends OptionsInput<typeof libraryOptions> {
  /** By default, nothing is logged. */
  log?: Log | undefined;
}

interface CheckMethods {
  /** A string as `options` is a hold token. */
  usernameAvailable(
    username: string,
    options?: CheckOptions | string | null,
  ): Promise<Availability>;
  /** Checks at most 1,000 names, and returns the results in the same order. */
  usernamesAvailable(usernames: readonly string[]): Promise<Availability[]>;
  /** Up to `first` (at most 10) similar available names. */
  suggestions(username: string, first?: number): Promise<string[]>;
  /** Null while the filter is off or not yet built. */
  explain(username: string): Promise<Explanation | null>;
}

/** The methods that apply to one namespace. */
export interface NamespaceMethods extends CheckMethods, UserMethods, PolicyMethods {}

/** The registry. A refusal is a result; every error is a `DibsError`. */
export interface Dibs extends NamespaceMethods {
  /** Binds the methods to a namespace, which needs no creation. Empty is the default namespace. */
  namespace(name: string): NamespaceMethods;
  /** Where the GraphQL resolvers allow a check without the API key. */
  readonly publicNamespaces: PublicNamespaces;
  checkCounts(): CheckCounts;
  /** "claims", the attached column, or null while there is no source. Up to 1 s stale. */
  getSource(): string | null;
  /** Null while the filter is off or not yet built. */
  filter(): Promise<FilterStatus | null>;
  reconcile(): Promise<Reconciliation>;
  reconfigureFilter(size: FilterSizeInput): Promise<FilterStatus>;
  /** True while the database responds, except during the first attempt to build the filter. */
  isReady(): Promise<boolean>;
  /** Finishes the writes in flight, saves a snapshot and closes the database. */
  close(): Promise<void>;
}

/** Opens the database and starts building the filter. Until it is built, checks use the database. */
export async function createDibs(input: DibsOptions = {}): Promise<Dibs> {
  const options = { ...parseOptions(libraryOptions, input), log: input.log ?? silentLog };
  const { dataDir, maxStalenessMs, requireAttached, log } = options;
  const cooldownMs = Math.round(1000 * options.cooldownSeconds);
  const configuredPolicy = createPolicy(options);

  const openedStore = await openStore(options);
  const store = requireAttached
    ? { ...openedStore, keySource: requireAttachedSource(openedStore.keySource) }
    : openedStore;
  const scheduler = new PeriodicTaskScheduler(log);
  const settings = new SharedSettings(store.settings, requireAttached);
  const policies = new PolicyCache(configuredPolicy, store.policies);
  const policySelector = createPolicySelector(policies, settings);
  const { getPolicy } = policySelector;
  const maintenance = createClaimMaintenance({
    store,
    settings,
    scheduler,
    log,
    policies,
    policySelector,
    cooldownMs,
    onDrained: () => replica.recordLocalWrite(),
  });
  const { claimReader } = maintenance;
  const replica = new Replica(claimReader.feed, maxStalenessMs, store.getPipelineDepth);
  await maintenance.initialize();

  const filterManager = new FilterManager({
    replica,
    feed: claimReader.feed,
    settings,
    scheduler,
    log,
    snapshotPath: resolve(dataDir, "filter.snapshot"),
    isFilterEnabled: options.filter,
  });
  const availability = new AvailabilityService(store, claimReader, replica, getPolicy);
  const checkForAccount = createAccountCheck(availability, claimReader, settings, getPolicy);
  const groupCommit = new GroupCommit(store, claimReader);
  const reconcile = scheduleFeedMaintenance({
    filterManager,
    feed: store.keySource.feed,
    settings,
    scheduler,
    log,
    reconcileIntervalMs: 1000 * options.reconcileSeconds,
    beforeReconcile: () => maintenance.expireAndBackfill(),
  });
  maintenance.scheduleTasks(replica);

  async function close(): Promise<void> {
    await Promise.all([scheduler.stop(), groupCommit.waitUntilIdle()]);
    await claimReader.waitUntilIdle();
    await Promise.all([filterManager.close(), maintenance.releaseLease()]);
    await store.close();
  }
  let closePromise: Promise<void> | undefined;

  const userDependencies = {
    store,
    loadUser: createUserLoader(store, claimReader, replica),
    replica,
    settings,
    groupCommit,
    getPolicy,
    cooldownMs,
  };

  function createNamespaceMethods(boundNamespace?: string): NamespaceMethods {
    const namespace = boundNamespace ?? "";
    const checkMethods: CheckMethods = {
      usernameAvailable: (username, checkOptions) =>
        typeof checkOptions === "object" && checkOptions !== null
          ? checkForAccount(namespace, username, checkOptions)
          : availability
              .checkUsernames(namespace, [username], checkOptions)
              .then(([result]) => result!),
      usernamesAvailable: (usernames) => availability.checkUsernames(namespace, usernames),
      suggestions: (username, first) => availability.suggestUsernames(namespace, username, first),
      explain: (username) => availability.explainUsername(namespace, username),
    };
    return Object.assign(
      createUserService(userDependencies, boundNamespace),
      createPolicyService(policies, boundNamespace),
      checkMethods,
    );
  }

  return {
    ...createNamespaceMethods(),
    namespace: (name) => bindNamespace(name, createNamespaceMethods),
    publicNamespaces: options.publicNamespaces,
    getSource: () => settings.values.attached || (settings.attached ? null : "claims"),
    checkCounts: () => availability.getCounts(),
    filter: () => filterManager.getStatus(),
    reconcile,
    reconfigureFilter: (size) => filterManager.reconfigure(size),
    isReady: async () => !filterManager.isInitializing && maintenance.canServeChecks(),
    close: () => (closePromise ??= close()),
  };
}
