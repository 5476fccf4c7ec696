import { LRUCache } from "lru-cache";
import { compileConditions, type Condition, listInstructions } from "../config/pattern.ts";

interface CompiledPattern {
  conditions: Condition[];
  programBytes: number;
  automatonBytes: number;
}

/** Upper bounds for re2js. A condition includes the fixed tables of its automaton. */
const byteCosts = { condition: 5_000, instruction: 150, rangeEndpoint: 16, sourceCodeUnit: 8 };

function compilePattern(pattern: string): CompiledPattern {
  const conditions = compileConditions(pattern);
  const instructions = conditions.flatMap(listInstructions);
  let programBytes = instructions.length * byteCosts.instruction;
  for (const { regexp } of conditions) {
    programBytes += byteCosts.condition + regexp.pattern().length * byteCosts.sourceCodeUnit;
  }
  for (const runes of new Set(instructions.map((instruction) => instruction.runes))) {
    programBytes += runes.length * byteCosts.rangeEndpoint;
  }
  return { conditions, programBytes, automatonBytes: 0 };
}

/** The only reference to a compiled pattern, so that eviction frees it. It fits about 5,000 ordinary ones. */
const compiledPatterns = new LRUCache<string, CompiledPattern>({
  maxSize: 48 * 2 ** 20,
  sizeCalculation: ({ programBytes, automatonBytes }) => programBytes + automatonBytes,
  memoMethod: compilePattern,
});

/** Tests the whole of `username` against a valid `pattern`, in linear time. */
export function matchesPattern(pattern: string, username: string): boolean {
  const compiled = compiledPatterns.get(pattern) ?? compiledPatterns.memo(pattern);
  let isMatch = true;
  let automatonBytes = 0;
  for (const { regexp, isNegated } of compiled.conditions) {
    isMatch &&= regexp.testExact(username) !== isNegated;
    const automaton = regexp.re2().lazyDFA;
    if (automaton) automatonBytes += automaton.maxMem - automaton.memBudget;
  }
  // An automaton grows with the names that it sees, to megabytes.
  if (automatonBytes !== compiled.automatonBytes) {
    compiledPatterns.set(pattern, { ...compiled, automatonBytes });
  }
  return isMatch;
}
