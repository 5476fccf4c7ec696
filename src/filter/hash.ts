const { imul } = Math;

/** The two halves of the last hash. A shared buffer avoids an allocation per call. */
export const hashOutput = new Int32Array(2);

/** A bijective mixer in which every input bit affects every output bit (Wellons's lowbias32). */
function mixBits(bits: number): number {
  bits = imul(bits ^ (bits >>> 16), 0x7feb352d);
  bits = imul(bits ^ (bits >>> 15), 0x846ca68b);
  return bits ^ (bits >>> 16);
}

/**
 * Hashes a key's UTF-16 code units, two at a time, into `hashOutput`. Not cryptographic.
 * Saved filters depend on every bit of it: a change here needs a new `formatVersion`.
 */
export function hashKey(key: string, seed: number): void {
  const { length } = key;
  const odd = length & 1;
  let a = imul(seed ^ 0x243f6a88 ^ (odd ? key.charCodeAt(0) : 0), 0x9e3779b1);
  let b = imul((a >>> 15) ^ (a << 17) ^ length, 0xc2b2ae35);
  for (let i = odd; i < length; i += 2) {
    a = imul(a ^ key.charCodeAt(i) ^ (key.charCodeAt(i + 1) << 16), 0x85ebca6b);
    a ^= a >>> 15;
    // `b` accumulates every intermediate value of `a`, so two keys must collide in both.
    b = imul(b ^ a, 0xc2b2ae35);
    b = (b << 13) | (b >>> 19);
  }
  b = mixBits(b ^ imul(a, 0x9e3779b1));
  hashOutput[0] = b;
  hashOutput[1] = mixBits((a + b) | 0);
}
