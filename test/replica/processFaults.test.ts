import { watch } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { openStore } from "../../src/storage/open.ts";
import { registerCleanup, createTempDirectory } from "../harness/cleanup.ts";
import { describeEachDatabase } from "../harness/databases.ts";
import { openDibs } from "../harness/library.ts";
import { countRows, insertName, insertNumberedNames } from "../harness/rawSql.ts";
import { createSeededRandom } from "../harness/random.ts";
import { getAvailableNames, serveDibs } from "../harness/service.ts";
import { waitUntil } from "../harness/waitUntil.ts";

describeEachDatabase("a real process", (createDatabase) => {
  test("killed repeatedly under load loses no acknowledged write and causes no false negative", async () => {
    const [database, dataDir] = [await createDatabase(), createTempDirectory()];
    const seedInstance = await openDibs(database, { dataDir });
    await insertNumberedNames(database, "stored", 30_000);
    // Large enough for a kill to occur during a snapshot save.
    await seedInstance.reconfigureFilter({ capacity: 4_000_000 });
    await seedInstance.close();
    const { nextInt } = createSeededRandom(7);
    const [taken, freed] = [new Set(["stored0", "stored29999"]), new Set()];
    let sequenceNumber = 0;

    async function generateLoad(service) {
      for (;;) {
        const name = `load${sequenceNumber++}`;
        const registration = await service.graphql(
          "mutation ($name: String!) { registerUser(username: $name) { created } }",
          { name },
        );
        if (!registration.data?.registerUser.created) continue;
        if (sequenceNumber % 3 > 0) taken.add(name);
        else {
          const deletion = await service.graphql(
            "mutation ($name: String!) { deleteUser(username: $name) { user { id } } }",
            { name },
          );
          if (deletion.data?.deleteUser.user) freed.add(name);
        }
      }
    }
    const waitForSnapshotSave = () =>
      new Promise((resolve) => {
        const watcher = watch(
          dataDir,
          (_, name) => name.includes(".draft-") && resolve(watcher.close()),
        );
      });
    const killTriggers = {
      "at a random time": () => sleep(nextInt(200)),
      "during a rebuild": (service) => (
        service.graphql("mutation { reconcile { keys } }").catch(() => {}),
        sleep(5 + nextInt(40))
      ),
      "during a snapshot": (service) => (
        service.graphql("mutation { reconcile { keys } }").catch(() => {}),
        waitForSnapshotSave()
      ),
    };

    for (const waitForKillTrigger of [
      ...Array(4).fill(Object.values(killTriggers)).flat(),
      undefined,
    ]) {
      const service = await serveDibs({ DIBS_DATABASE_URL: database.url, DIBS_DATA_DIR: dataDir });
      expect(await getAvailableNames(service, [...taken, ...freed])).toEqual([...freed]);
      if (!waitForKillTrigger) {
        const { data } = await service.graphql(
          "mutation { reconcile { countersTooLow countersTooHigh } }",
        );
        expect(data.reconcile).toEqual({ countersTooLow: 0, countersTooHigh: 0 });
        break;
      }
      const loads = Promise.allSettled(Array.from({ length: 8 }, () => generateLoad(service)));
      const initialCount = taken.size;
      await waitUntil(() => taken.size > initialCount + 10);
      await waitForKillTrigger(service);
      await service.stop("SIGKILL");
      await loads;
    }
  }, 240_000);

  test("paused until the feed is pruned past its cursor is consistent immediately after SIGCONT", async () => {
    const database = await createDatabase();
    const paused = await serveDibs({ DIBS_DATABASE_URL: database.url });
    const store = await openStore({ databaseUrl: database.url });
    registerCleanup(() => store.close());
    paused.child.kill("SIGSTOP");
    for (const username of ["wren", "finch"]) await insertName(database, username);
    await using scan = await store.keySource.feed.scan(undefined, 0);
    await store.keySource.feed.prune(scan.cursor);
    expect(await countRows(database, "changes")).toBeLessThan(2);
    const availableNames = getAvailableNames(paused, ["wren", "finch", "robin"]);
    paused.child.kill("SIGCONT");
    expect(await availableNames).toEqual(["robin"]);
    await waitUntil(async () => (await paused.graphql("{ filter { inUse } }")).data.filter.inUse);
    expect(await getAvailableNames(paused, ["wren", "finch", "robin"])).toEqual(["robin"]);
  });
});
