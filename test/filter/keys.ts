const { imul } = Math;

/** Returns a seeded generator of integers below `limit`. */
export function createSeededRandom(seed) {
  return (limit) => {
    seed = (seed + 0x9e3779b9) | 0;
    let bits = imul(seed ^ (seed >>> 16), 0x21f0aaad);
    bits = imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) % limit;
  };
}

const { fromCharCode } = String;
const random = createSeededRandom(1);

/** Each generator returns a distinct key for each index. */
export const keyGenerators = {
  sequential: (i) => `user${i}`,
  random: (i) => `${random(1e9).toString(36)}-${(imul(i, 0x2c1b3c6d) >>> 0).toString(36)}`,
  "non-ASCII": (i) => fromCharCode(0x4e00 + (i & 0x7ff), 0xac00 + (i >> 11)),
  "high-bit": (i) => fromCharCode(...[0, 7, 14].map((shift) => ((i >> shift) & 127) << 9)),
  "long-suffix": (i) => `${i}.with-a-long-end-that-all-share`,
};
