import { hash } from "node:crypto";

/** A deterministic generator, so that a failing run is reproducible. */
export function createSeededRandom(seed) {
  let drawCount = 0;
  const nextInt = (bound) => hash("md5", `${seed} ${drawCount++}`, "buffer").readUInt32LE() % bound;
  return { nextInt, pick: (items) => items[nextInt(items.length)] };
}

export function generateNames(prefix, count) {
  return Array.from({ length: count }, (_, index) => `${prefix}${index}`);
}
