// Opens the database at the URL in the first argument, uses the policies of memory.test.ts, and
// prints the refusal codes by tenant group and the memory use as JSON.
import { createDibs } from "../../src/dibs.ts";

const [databaseUrl, dataDir, groupsJson] = process.argv.slice(2);
const options = { databaseUrl, dataDir, alphabet: "unicode", maxLength: 255 };
const dibs = await createDibs(options);

const codes = {};
for (const { name, prefix, checkedCount, username } of JSON.parse(groupsJson)) {
  const groupCodes = new Set();
  for (let index = 1; index <= checkedCount; index++) {
    const { refusal } = await dibs.namespace(prefix + index).usernameAvailable(username);
    groupCodes.add(refusal?.code);
  }
  codes[name] = [...groupCodes];
}

// An update copies its policy several times, and a deletion lists every namespace.
const { reserved } = await dibs.updatePolicy({ namespace: "list1", minLength: 4 });
await dibs.updatePolicy({ namespace: "pattern1", reset: true });

globalThis.gc();
const { heapUsed, arrayBuffers } = process.memoryUsage();
const peakBytes = process.resourceUsage().maxRSS * 1024;
const retainedBytes = heapUsed + arrayBuffers;
await dibs.close();
console.log(JSON.stringify({ codes, entryCount: reserved.length, peakBytes, retainedBytes }));
