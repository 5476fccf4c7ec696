import { CheckUsernamesDocument, StatusDocument } from "../../generated/webOperations.ts";
import { sendOperation } from "../api.ts";
import { formatCount, formatPercent, formatQuantity } from "./format.ts";

const batchSize = 100;
const maxBatchCount = 20;

const adjectives = "amber bold brisk calm coral dusky eager fuzzy jolly lucky misty sunny".split(
  " ",
);
const animals = "crane finch fox gecko heron koala lynx moth newt otter panda wren".split(" ");

const getRandomInteger = (limit: number): number => Math.floor(Math.random() * limit);
const pickRandomWord = (words: string[]): string => words[getRandomInteger(words.length)]!;

export function generateRandomName(): string {
  return `${pickRandomWord(adjectives)}_${pickRandomWord(animals)}${getRandomInteger(1000)}`;
}

/** Searches random names for an available one for which the filter is positive. */
export async function findFalsePositive(): Promise<{ username?: string; message: string }> {
  let checkedCount = 0;
  for (let batchIndex = 0; batchIndex < maxBatchCount; batchIndex++) {
    const usernames = Array.from({ length: batchSize }, generateRandomName);
    const { usernamesAvailable } = await sendOperation(CheckUsernamesDocument, { usernames });
    for (const { username, available, answeredBy } of usernamesAvailable) {
      if (answeredBy !== "POLICY") checkedCount++;
      if (!available || answeredBy !== "DATABASE") continue;
      // `answeredBy` is also DATABASE while the filter is invalidated, so verify the counters.
      const { filter, explain } = await sendOperation(StatusDocument, { username });
      if (!filter?.inUse) return { message: "The filter is not in use just now. Try again soon." };
      if (explain?.mightExist || explain?.skeleton?.mightExist) {
        const message = `Found one after ${formatQuantity(checkedCount, "name")}. The filter is positive, but the name is free.`;
        return { username, message };
      }
    }
  }
  if (checkedCount === 0)
    return { message: "The policy refuses every name that this page generates." };

  const { filter } = await sendOperation(StatusDocument, { username: generateRandomName() });
  const rate = filter?.expectedFalsePositiveRate ?? 0;
  const reason =
    rate * checkedCount < 1
      ? "The filter is too empty to have one; “dibs serve --demo” starts with a full one."
      : `About ${formatPercent(rate)} of names should be one, so try again.`;
  return { message: `None in ${formatCount(checkedCount)} names. ${reason}` };
}
