import { copyFileSync, existsSync, globSync, readFileSync, rmSync } from "node:fs";

interface BuildStep {
  name: string;
  /** Globs. The step runs again when one of these files changes, or an output is missing. */
  inputs: string[];
  outputs: string[];
  run(node: (args: string[], env?: NodeJS.ProcessEnv) => void): void | Promise<void>;
}

function createPrismaClientStep(database: string): BuildStep {
  const schema = `prisma/${database}/schema.prisma`;
  return {
    name: `the Prisma client for ${database}`,
    inputs: [schema, "node_modules/prisma/package.json"],
    outputs: [`src/generated/${database}/**`],
    run: (node) =>
      node(["node_modules/prisma/build/index.js", "generate", "--schema", schema], {
        // `generate` never runs this engine, but downloads it unless this names an existing file.
        PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
        CHECKPOINT_DISABLE: "1",
      }),
  };
}

/**
 * Prisma's adapter depends on better-sqlite3 12, which needs a compiler when its download fails.
 * Bundled, it uses our own version, whose package holds the binaries.
 */
async function bundleSqliteAdapter(): Promise<void> {
  const { build } = await import("esbuild");
  const licence = readFileSync("node_modules/@prisma/adapter-better-sqlite3/LICENSE", "utf8");
  const bundled = "@prisma/adapter-better-sqlite3, @prisma/driver-adapter-utils and @prisma/debug";
  await build({
    entryPoints: ["src/storage/sqlite/adapter.ts"],
    outfile: "dist/storage/sqlite/adapter.js",
    bundle: true,
    platform: "node",
    format: "esm",
    external: ["better-sqlite3"],
    footer: { js: `/*! Holds ${bundled}, under this licence:\n${licence}*/` },
  });
}

function removeOutputsWithoutSource(): void {
  for (const output of globSync("dist/**/*.{js,d.ts}", { exclude: ["dist/web/**"] })) {
    if (!existsSync(output.replace(/^dist(.*?)\.(js|d\.ts)$/, "src$1.ts"))) rmSync(output);
  }
}

/** Steps run sequentially, and each may read the outputs of an earlier one. */
export const buildSteps: BuildStep[] = [
  createPrismaClientStep("sqlite"),
  createPrismaClientStep("postgres"),
  {
    name: "the GraphQL types",
    inputs: [
      "codegen.yml",
      "src/graphql/schema.graphql",
      "src/**/operations.graphql",
      "package-lock.json",
    ],
    outputs: ["src/generated/*"],
    run: (node) => node(["node_modules/@graphql-codegen/cli/esm/bin.js"]),
  },
  {
    name: "the embedded schema and migrations",
    inputs: ["scripts/embedFiles.ts", "src/graphql/schema.graphql", "prisma/*/migrations/**"],
    outputs: ["src/generated/{sdl,migrations}.ts"],
    run: (node) => node(["scripts/embedFiles.ts"]),
  },
  {
    name: "the Unicode tables",
    inputs: ["scripts/unicodeData.ts", "package-lock.json"],
    outputs: ["src/generated/*"],
    run: (node) => node(["scripts/unicodeData.ts"]),
  },
  {
    name: "the service",
    inputs: ["src/*", "src/!(web)/**", "tsconfig.json", "package-lock.json"],
    outputs: ["dist/*", "dist/!(web)/**"],
    async run(node) {
      node(["node_modules/typescript/bin/tsc", "--noCheck"]);
      // A separate project, so that DOM types are not visible to server code.
      node(["node_modules/typescript/bin/tsc", "--noCheck", "--project", "src/client"]);
      removeOutputsWithoutSource();
      copyFileSync("src/graphql/schema.graphql", "dist/graphql/schema.graphql");
      await bundleSqliteAdapter();
    },
  },
  {
    name: "the web pages",
    inputs: [
      "scripts/buildWeb.ts",
      "src/{web,client}/**",
      "src/generated/webOperations.ts",
      "package-lock.json",
    ],
    outputs: ["dist/web/**"],
    run: (node) => node(["scripts/buildWeb.ts"]),
  },
];
