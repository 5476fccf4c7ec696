import type { RE2JS } from "re2js";

/** An instruction of re2js's compiled program. */
export interface Instruction {
  op: number;
  out: number;
  arg: number;
  runes: ArrayLike<number>;
  matchRune(codePoint: number): boolean;
}

const opcodes = { lastAlternation: 2, fail: 5, match: 6, firstRune: 8 };
/** Bounds the count itself to some tens of milliseconds. */
const maxStepCount = 500_000;

/** Returns one code point for each set of code points that no instruction distinguishes. */
function listDistinctCodePoints(instructions: Instruction[]): number[] {
  const tests = [...new Map(instructions.map((item) => [item.runes, item])).values()];
  const boundaries = new Set(
    tests.flatMap(({ runes }) => Array.from(runes).flatMap((rune) => [rune, rune + 1])),
  );
  // A case-insensitive literal lists only one of its cases.
  for (let codePoint = 0x21; codePoint <= 0x7e; codePoint++) boundaries.add(codePoint);
  const getSignature = (codePoint: number) =>
    tests.map((test) => Number(test.matchRune(codePoint))).join("");
  return [...new Map(Array.from(boundaries, (rune) => [getSignature(rune), rune])).values()];
}

/**
 * Whether the deterministic automaton of `regexp` may have more than `maxStateCount` states.
 * Below that, re2js caches all of them, and a character costs one table lookup.
 */
export function exceedsStateCount(regexp: RE2JS, maxStateCount: number): boolean {
  const { inst: instructions, start }: { inst: Instruction[]; start: number } = regexp.re2().prog;

  /** Returns the character tests that are reachable without consuming a character. */
  function computeClosure(indexes: number[]): number[] {
    const reachable = new Set(indexes);
    for (const index of reachable) {
      const { op, out, arg } = instructions[index]!;
      if (op >= opcodes.firstRune || op === opcodes.fail || op === opcodes.match) continue;
      reachable.add(out);
      if (op <= opcodes.lastAlternation) reachable.add(arg);
    }
    return [...reachable]
      .filter((index) => instructions[index]!.op >= opcodes.firstRune)
      .sort((first, second) => first - second);
  }

  const codePoints = listDistinctCodePoints(instructions);
  // Iteration also visits the states that are added during it.
  const states = new Map([["start", computeClosure([start])]]);
  let stepCount = 0;
  for (const state of states.values()) {
    for (const codePoint of codePoints) {
      const matching = state.filter((index) => instructions[index]!.matchRune(codePoint));
      const next = computeClosure(matching.map((index) => instructions[index]!.out));
      states.getOrInsert(String.fromCharCode(...next), next);
      stepCount += state.length + next.length;
    }
    if (states.size > maxStateCount || stepCount > maxStepCount) return true;
  }
  return false;
}
