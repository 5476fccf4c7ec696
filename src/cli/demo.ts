import type { Dibs } from "../dibs.ts";
import { computeDimensions } from "../filter/index.ts";
import { normalizeUsername } from "../policy/normalization.ts";
import { splitWords } from "../policy/splitWords.ts";
import { openWritableStore } from "./writableStore.ts";

const demoNameCount = 100_000;

const firstWords = splitWords(`
  amber arctic azure bold brave bright calm clever cosmic crimson dusty eager electric fancy fuzzy
  gentle golden happy hidden indigo jolly keen lazy little lucky lunar mellow mighty misty neon noble
  olive polar proud quick quiet rapid rusty shy silver sleepy solar sunny swift tiny urban velvet
  wild witty zesty`);
const secondWords = splitWords(`
  badger bear cactus cedar cloud comet coyote crane dolphin dragon eagle ember falcon fern finch fox
  gecko harbor heron koala lemon lynx mango maple meadow moose moth newt otter owl panda pebble
  penguin pilot pixel raven river robin rocket sparrow storm tiger tulip turtle walrus whale willow
  wolf wren zebra`);
// The names that a visitor is likely to check first.
const givenNames = splitWords(`
  alex alice ali amara ana anna ben bob carlos chen chris david elena emma fatima hana ivan jack james
  jane john kim lee leo lucas maria max mei mia michael mike noah olivia omar priya sam sara sofia
  tom yuki`);

function* generateNames(): Generator<string> {
  yield* givenNames;
  for (let round = 0; ; round++) {
    const suffix = round < 3 ? "" : ((round * 37) % 100).toString();
    const separator = ["", "_", "."][round % 3];
    if (suffix) for (const name of givenNames) yield `${name}${suffix}`;
    for (const first of firstWords) {
      for (const second of secondWords) yield `${first}${separator}${second}${suffix}`;
    }
  }
}

export async function storeDemoNames(dataDir: string): Promise<void> {
  const defaultFields = { id: null, skeleton: null, externalId: null, createdAt: null };
  const users = generateNames()
    .take(demoNameCount)
    .map((username) => ({ username, key: normalizeUsername(username), ...defaultFields }));
  await using store = await openWritableStore({ dataDir });
  await store.claims.insertUsers(users.toArray());
}

/** An automatically sized filter would be half full, and show almost no false positives. */
export async function pinFilterAtCapacity(dibs: Dibs): Promise<void> {
  const { keys } = await dibs.reconcile();
  const { counters, hashes } = computeDimensions({ capacity: keys, falsePositiveRate: 0.01 });
  await dibs.reconfigureFilter({ counters, hashes });
}
