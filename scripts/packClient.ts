// Writes the tarball of dibs-client: the built modules that need no server code. Arguments are
// passed to `npm pack`.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build, type Plugin } from "rolldown";
import { dts } from "rolldown-plugin-dts";
import server from "../package.json" with { type: "json" };

const rootDirectory = join(import.meta.dirname, "..");

const manifest = {
  name: "dibs-client",
  version: server.version,
  description: "Clients of a Dibs username service: for forms, React, Node and Better Auth",
  license: server.license,
  type: "module",
  sideEffects: false,
  exports: {
    ".": server.exports["./client"],
    "./react": server.exports["./react"],
    "./remote": server.exports["./remote"],
    "./better-auth": server.exports["./better-auth"],
    "./better-auth/client": server.exports["./better-auth/client"],
    "./package.json": "./package.json",
  },
  dependencies: { dataloader: server.dependencies.dataloader },
  peerDependencies: server.peerDependencies,
  peerDependenciesMeta: server.peerDependenciesMeta,
  engines: server.engines,
};

using directory = mkdtempDisposableSync(join(tmpdir(), "dibs-client-"));

/** Tree shaking removes the server's code and types from the modules that both packages share. */
async function bundleEntryPoints(extension: string, plugins: Plugin[] = []): Promise<void> {
  const names = Object.values(manifest.exports).flatMap(
    (path) => /^\.\/dist\/(.*)\.js$/.exec(path)?.[1] ?? [],
  );
  await build({
    cwd: rootDirectory,
    input: Object.fromEntries(names.map((name) => [name, `./dist/${name}${extension}`])),
    platform: "node",
    external: /^[^./]/,
    treeshake: { moduleSideEffects: false },
    // An entry point keeps its "use client".
    checks: { moduleLevelDirective: false },
    plugins,
    output: { dir: join(directory.path, "dist") },
  });
}

await bundleEntryPoints(".js");
await bundleEntryPoints(".d.ts", dts({ cwd: rootDirectory, dtsOnly: true, generator: "oxc" }));
writeFileSync(join(directory.path, "package.json"), JSON.stringify(manifest, null, 2));
copyFileSync(join(rootDirectory, "LICENSE"), join(directory.path, "LICENSE"));
copyFileSync(join(import.meta.dirname, "clientReadme.md"), join(directory.path, "README.md"));
execFileSync("npm", ["pack", directory.path, ...process.argv.slice(2)], {
  cwd: rootDirectory,
  stdio: "inherit",
});
