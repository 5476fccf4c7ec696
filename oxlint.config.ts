import { defineConfig, type OxlintOverride } from "oxlint";

/** The layers of src/. Each may import only those after it, and errors.ts and log.ts. */
const layers = [
  "cli",
  "remote",
  "index.ts",
  "integrations",
  "http",
  "graphql",
  "admission",
  "transfer",
  "dibs.ts",
  "maintenance",
  "registry",
  "replica",
  "storage",
  "policy",
  "filter",
  "config",
  "concurrency",
];
const browserModules = ["web", "client", "react"];

type Pattern = { message: string } & ({ regex: string } | { group: string[] });

const createPattern = (regex: string, message: string): Pattern => ({ regex, message });
const getImportRegex = (modules: string[]) => `^(\\./|(\\.\\./)+)(${modules.join("|")})(/|$)`;

function restrictImports(modules: string[], patterns: Pattern[]): OxlintOverride {
  return {
    files: modules.map((name) => (name.endsWith(".ts") ? `src/${name}` : `src/${name}/**`)),
    rules: { "no-restricted-imports": ["error", { patterns }] },
  };
}

function restrictLayer(layer: string, index: number): OxlintOverride {
  const patterns = [
    createPattern(
      getImportRegex([...layers.slice(0, index), ...browserModules]),
      "Imports point down the layers.",
    ),
  ];
  if (!["index.ts", "integrations", "http", "graphql"].includes(layer)) {
    patterns.push(
      createPattern("^(graphql|@apollo/)", "This layer must not import GraphQL packages."),
    );
  }
  if (layer !== "storage") {
    const message = "Only storage/ may import database-specific modules.";
    patterns.push(createPattern("^(pg|better-sqlite3|@prisma/.*)$", message));
    const group = ["**/{storage,generated}/{sqlite,postgres}/**"];
    if (layer === "cli") group.push("!**/storage/postgres/attach/commands.ts");
    patterns.push({ group, message });
  }
  return restrictImports([layer], patterns);
}

export default defineConfig({
  options: { typeAware: true },
  plugins: ["eslint", "typescript", "unicorn", "oxc", "import"],
  categories: { correctness: "error" },
  rules: {
    // A Prisma query is a thenable that does nothing until it is awaited.
    "typescript/no-floating-promises": ["error", { checkThenables: true }],
    "import/no-cycle": "error",
  },
  overrides: [
    ...layers.map(restrictLayer),
    restrictImports(
      ["errors.ts", "log.ts"],
      [createPattern(".", "This file is below every layer.")],
    ),
    restrictImports(
      ["filter", "client"],
      [createPattern("^([^.]|\\.\\.)", "This export must have no dependencies.")],
    ),
    restrictImports(
      ["web", "react"],
      [createPattern(getImportRegex(layers), "Browser code must not import server modules.")],
    ),
  ],
});
