import { join } from "node:path";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { CountingBloomFilter } from "../../src/filter/index.ts";
import { rebuildFilter, RebuildInterruptedError } from "../../src/replica/rebuild.ts";
import { Replica } from "../../src/replica/replica.ts";
import { restoreFromSnapshot } from "../../src/replica/restoreSnapshot.ts";
import { computeSizingPlan } from "../../src/replica/sizing.ts";
import { saveSnapshot } from "../../src/replica/snapshot.ts";
import { openStore } from "../../src/storage/open.ts";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { generateNames, createSeededRandom } from "../harness/random.ts";

/** Starts a rebuild that advances by one batch or stage per `step` call. */
function startSteppedRebuild(replica, gate, snapshotPath, counters) {
  let isFinished = false;
  const finished = rebuildFilter(replica, {
    selectPlan: (keys, live) =>
      live?.plan.counters === counters
        ? live.plan
        : computeSizingPlan(JSON.stringify({ counters, hashes: 3 }), keys),
    save: async (snapshot) => {
      await gate.wait();
      await saveSnapshot(snapshotPath, snapshot);
      await gate.wait();
    },
    signal: new AbortController().signal,
  })
    .catch((error) => {
      if (!(error instanceof RebuildInterruptedError)) throw error;
    })
    .finally(() => (isFinished = true));
  return {
    /** Returns false once the rebuild has ended. */
    async step() {
      gate.waiting.pop()?.();
      while (!isFinished && gate.waiting.length === 0)
        await Promise.race([yieldToEventLoop(), finished]);
      return !isFinished;
    },
  };
}

/** Runs a replica on a real database, and returns its first difference from the model. */
async function runSimulation(database, seed, injectFault = (read) => read) {
  const store = await openStore({ databaseUrl: database.url });
  registerCleanup(() => store.close());
  const { nextInt, pick } = createSeededRandom(seed);
  const snapshotPath = join(createTempDirectory(), "filter.snapshot");
  const gate = { waiting: [], wait: () => new Promise((resolve) => gate.waiting.push(resolve)) };
  /** While set, each read waits here before it takes its snapshot, and again before it returns. */
  let suspendedReads;
  let runningReadCount = 0;
  const suspendRead = () => suspendedReads && new Promise((resume) => suspendedReads.push(resume));
  const feed = {
    async read(cursor, maxRows) {
      const isProbe = maxRows < 50_000;
      if (isProbe) counts.probeCount++;
      await suspendRead();
      runningReadCount++;
      // The low row limit makes resyncs frequent.
      const result = await store.keySource.feed.read(cursor, 25);
      runningReadCount--;
      await suspendRead();
      return injectFault(result, isProbe);
    },
    async scan(since, maxRows) {
      const scan = await store.keySource.feed.scan(since, maxRows);
      const readBatches = scan.batches.bind(scan);
      scan.batches = async function* () {
        const keys = (await Array.fromAsync(readBatches())).flat().sort();
        while (keys.length > 0) yield gate.wait().then(() => keys.splice(0, 15));
      };
      return scan;
    },
  };
  const names = generateNames("name", 80);
  const model = new Set();
  const counts = { comparisonCount: 0, swapCount: 0, restoreCount: 0, probeCount: 0 };
  const createReplica = () => new Replica(feed, 0, () => 4);
  let replica = createReplica();
  let activeRebuild;

  async function toggleKeys(count) {
    const keys = [...new Set(Array.from({ length: count }, () => pick(names)))];
    const { claims: remove } = await store.claims.findClaims({
      key: keys.filter((key) => model.has(key)),
    });
    const add = keys.filter((key) => !model.delete(key)).map((key) => ({ username: key, key }));
    for (const { key } of await store.claims.commit({ remove, add })) model.add(key);
  }
  async function advanceRebuild() {
    const previousState = replica.currentState;
    activeRebuild ??= startSteppedRebuild(replica, gate, snapshotPath, pick([128, 1_024, 1_024]));
    if (await activeRebuild.step()) return;
    activeRebuild = undefined;
    if (replica.currentState !== previousState) counts.swapCount++;
  }
  async function restartReplica() {
    if (activeRebuild) return;
    replica = createReplica();
    if (await restoreFromSnapshot(replica, feed, snapshotPath).catch(() => false))
      counts.restoreCount++;
  }
  async function compareWithModel() {
    await Promise.all([
      replica.syncFromFeed(),
      replica.syncFromFeed(),
      yieldToEventLoop().then(() => replica.syncFromFeed()),
    ]);
    if (!replica.inUse) return undefined;
    const { filter: liveFilter } = replica.currentState;
    const expectedFilter = CountingBloomFilter.create({
      counters: liveFilter.counters,
      hashes: liveFilter.hashes,
      seed: liveFilter.seed,
    });
    for (const key of model) expectedFilter.add(key);
    const { tooLow, tooHigh } = liveFilter.compare(expectedFilter);
    counts.comparisonCount++;
    return tooLow > 0 || tooHigh > liveFilter.saturatedCounters ? { tooLow, tooHigh } : undefined;
  }
  /** Interleaves writes, checks, and the snapshots and responses of their reads, in any order. */
  async function runOverlappingChecks() {
    suspendedReads = [];
    const checks = new Set();
    const falseNegatives = [];
    async function runCheck() {
      const check = { takenKeys: new Set(model), isFresh: false };
      checks.add(check);
      await replica.ensureFresh();
      check.isFresh = true;
    }
    const resumeRead = () => suspendedReads.splice(nextInt(suspendedReads.length || 1), 1)[0]?.();
    const actions = [() => toggleKeys(2), () => void runCheck(), resumeRead, resumeRead];
    const hasWaitingCheck = () => checks.values().some((check) => !check.isFresh);
    for (let step = 0; step < 40 || hasWaitingCheck(); step++) {
      await (step < 40 ? pick(actions) : resumeRead)();
      do await yieldToEventLoop().then(yieldToEventLoop);
      while (runningReadCount > 0);
      // A check may test the filter at any time after its read, since it also waits for its lookup.
      for (const check of checks) {
        check.takenKeys = check.takenKeys.intersection(model);
        const keys = check.isFresh ? [...check.takenKeys] : [];
        const positives = replica.mightContain(keys);
        falseNegatives.push(...keys.filter((_, index) => !positives[index]));
      }
    }
    const remainingReads = suspendedReads;
    suspendedReads = undefined;
    for (const resume of remainingReads) resume();
    return falseNegatives.length > 0 ? { falseNegatives } : compareWithModel();
  }
  const pruneFeed = () => replica.cursor && store.keySource.feed.prune(replica.cursor);
  const weightedActions = [
    [25, () => toggleKeys(1 + nextInt(4))],
    [1, () => toggleKeys(40)],
    [25, compareWithModel],
    [8, runOverlappingChecks],
    [40, advanceRebuild],
    [8, restartReplica],
    [1, pruneFeed],
  ].flatMap(([weight, action]) => Array(weight).fill(action));

  let difference;
  for (let step = 0; step < 500 && !difference; step++) difference = await pick(weightedActions)();
  while (activeRebuild) await advanceRebuild();
  return { difference, ...counts };
}

describeEachDatabase(
  "in a simulation of writes, overlapping reads, rebuilds and restarts",
  (createDatabase) => {
    test.each([1, 2, 3])(
      "the live filter always equals a rebuilt filter (seed %i)",
      async (seed) => {
        const { difference, comparisonCount, swapCount, restoreCount, probeCount } =
          await runSimulation(await createDatabase(), seed);
        expect(difference).toBeUndefined();
        expect(comparisonCount).toBeGreaterThan(50);
        expect(swapCount).toBeGreaterThan(10);
        expect(probeCount).toBeGreaterThan(50);
        expect(restoreCount).toBeGreaterThan(0);
      },
    );

    test.each([
      [
        "loses an addition",
        (read) => ({ ...read, added: read.added.slice(read.added.length > 2 ? 1 : 0) }),
      ],
      [
        "loses a removal",
        (read) => ({ ...read, removed: read.removed.slice(read.removed.length > 2 ? 1 : 0) }),
      ],
      [
        "repeats an addition",
        (read) => ({ ...read, added: [...read.added, ...read.added.slice(3)] }),
      ],
      ["hides additions from probes", (read, isProbe) => (isProbe ? { ...read, added: [] } : read)],
    ])("a feed that %s is detected", async (_, fault) => {
      const { difference } = await runSimulation(await createDatabase(), 1, (read, isProbe) =>
        "cursor" in read ? fault(read, isProbe) : read,
      );
      expect(difference).toBeDefined();
    });
  },
);
