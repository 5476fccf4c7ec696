import { type UserField, userFields } from "./userRecord.ts";

/** Each is a name, a dotted JSON path or a 1-based index. `none` ignores an optional column. */
export interface ColumnOptions {
  column: string;
  externalIdColumn?: string | undefined;
  createdAtColumn?: string | undefined;
  namespaceColumn?: string | undefined;
}

/** Where one field of a user is in the input. */
export interface ColumnSelector {
  field: UserField;
  name: string;
  /** The flag that selects this column, if it was given. A selected column must exist. */
  flag: string | undefined;
  /** Zero-based. Set when `name` is a number. */
  index: number | undefined;
  matches(heading: string): boolean;
}

export const foldHeading = (heading: string) => heading.trim().toLowerCase().normalize();

const foldWords = (heading: string) => foldHeading(heading).replace(/[\s_-]/g, "");

/** The likeliest first. */
const idHeadings = ["id", "userid", "accountid", "uid", "uuid", "guid", "pk"];

/** Returns the heading that probably belongs to the application's own ids. */
export function findIdHeading(headings: string[]): string | undefined {
  const [idHeading] = idHeadings.flatMap((expected) =>
    headings.filter((heading) => foldWords(heading) === expected),
  );
  return idHeading;
}

/** One selector for each field that is read, the username's first. */
export function createSelectors(options: ColumnOptions): ColumnSelector[] {
  const flags: Partial<Record<UserField, [flag: string, name: string | undefined]>> = {
    username: ["--column", options.column],
    externalId: ["--external-id-column", options.externalIdColumn],
    createdAt: ["--created-at-column", options.createdAtColumn],
    namespace: ["--namespace-column", options.namespaceColumn],
  };
  const usernameHeading = foldHeading(options.column);
  return userFields.flatMap((field): ColumnSelector[] => {
    const [flag, name] = flags[field] ?? [];
    if (name === undefined) {
      const matches = (heading: string) =>
        foldHeading(heading) !== usernameHeading && foldWords(heading) === field.toLowerCase();
      return [{ field, name: field, flag: undefined, index: undefined, matches }];
    }
    const expected = foldHeading(name);
    if (expected === "none" && field !== "username") return [];
    const index = /^\d+$/.test(expected) ? Number(expected) - 1 : undefined;
    return [{ field, name, flag, index, matches: (heading) => foldHeading(heading) === expected }];
  });
}
