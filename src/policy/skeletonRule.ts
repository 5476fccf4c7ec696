import { mapWidths } from "./normalization.ts";
import { computeSkeleton, skeletonVersion } from "./skeleton.ts";

/** Defines which distinct keys are look-alikes. All stored skeletons of a database have one rule. */
export interface SkeletonRule {
  /** Identifies the rule in the shared settings. It starts with `skeletonVersion`. */
  readonly version: string;
  readonly mapsConfusables: boolean;
  readonly ignoredCharacters: string;
  removeIgnored(text: string): string;
  computeSkeleton(username: string, key: string): string;
}

/** Returns null if only equal keys conflict, so that no skeleton is needed. */
export function createSkeletonRule(mapsConfusables: boolean, ignored = ""): SkeletonRule | null {
  const characters = [...new Set(mapWidths(ignored).replaceAll(/\s/g, ""))].toSorted();
  if (characters.length === 0) return mapsConfusables ? confusableRule : null;

  const ignoredCharacters = characters.join("");
  const escapes = characters.map((character) => `\\u{${character.codePointAt(0)!.toString(16)}}`);
  const ignoredPattern = new RegExp(`[${escapes.join("")}]`, "gu");
  // A skeleton is never empty, so names of only ignored characters share this one.
  const removeIgnored = (text: string) => text.replace(ignoredPattern, "") || characters[0]!;
  const encodedCharacters = Buffer.from(ignoredCharacters).toString("hex");
  return {
    version: `${skeletonVersion}/${mapsConfusables ? "confusables" : "keys"}/${encodedCharacters}`,
    mapsConfusables,
    ignoredCharacters,
    removeIgnored,
    computeSkeleton: mapsConfusables
      ? (username) => computeSkeleton(removeIgnored(mapWidths(username)))
      : (_, key) => removeIgnored(key),
  };
}

/** The inverse of `SkeletonRule.version`, with this release's computation. */
export function parseSkeletonRule(version: string): SkeletonRule {
  const [, base, encodedCharacters = ""] = version.split("/");
  return createSkeletonRule(base !== "keys", Buffer.from(encodedCharacters, "hex").toString())!;
}

export const confusableRule: SkeletonRule = {
  version: String(skeletonVersion),
  mapsConfusables: true,
  ignoredCharacters: "",
  removeIgnored: (text) => text,
  computeSkeleton: (username) => computeSkeleton(username),
};
