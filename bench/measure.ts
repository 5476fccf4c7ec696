export function computeMedian(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1]!;
}

export async function measureSeconds(operation: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await operation();
  return (performance.now() - start) / 1000;
}

export function mapValues<Name extends string, Input, Output>(
  record: Record<Name, Input>,
  transform: (value: Input) => Output,
): Record<Name, Output> {
  const entries = Object.entries<Input>(record).map(([name, value]) => [name, transform(value)]);
  return Object.fromEntries(entries);
}

/** Returns the samples of each target. Runs are interleaved, so that noise affects all equally. */
export async function sampleInterleaved<Name extends string, Target, Sample>(
  runCount: number,
  targets: Record<Name, Target>,
  measure: (target: Target) => Promise<Sample>,
): Promise<Record<Name, Sample[]>> {
  const samples = mapValues(targets, (): Sample[] => []);
  for (let run = 0; run < runCount; run++) {
    for (const name of Object.keys(targets) as Name[])
      samples[name].push(await measure(targets[name]));
  }
  return samples;
}

/** Returns the median of `runCount` interleaved runs for each target. */
export async function measureInterleaved<Name extends string, Target>(
  runCount: number,
  targets: Record<Name, Target>,
  measure: (target: Target) => Promise<number>,
): Promise<Record<Name, number>> {
  return mapValues(await sampleInterleaved(runCount, targets, measure), computeMedian);
}
