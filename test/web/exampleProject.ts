import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createTempDirectory } from "../harness/cleanup.ts";

export const root = fileURLToPath(new URL("../../", import.meta.url));

/** Each example names its file in a comment on its first line. */
export const examples = Object.fromEntries(
  readFileSync(join(root, "docs/embedding.md"), "utf8")
    .matchAll(/^```\w*\n(.*?)^```/gms)
    .map(([, code]) => [code.split(/\s/)[1], code]),
);

/** An alias of the built modules under the name `dibs-client`. */
const clientManifest = {
  type: "module",
  exports: { ".": "./dist/client/index.js", "./react": "./dist/react/index.js" },
};

export function createProject(files) {
  const directory = createTempDirectory();
  const clientDirectory = join(directory, "node_modules/dibs-client");
  mkdirSync(clientDirectory, { recursive: true });
  symlinkSync(join(root, "dist"), join(clientDirectory, "dist"));
  writeFileSync(join(clientDirectory, "package.json"), JSON.stringify(clientManifest));
  symlinkSync(root, join(directory, "node_modules/dibs-graphql"));
  for (const name of ["@apollo", "@types", "react", "react-dom"]) {
    symlinkSync(join(root, "node_modules", name), join(directory, "node_modules", name));
  }
  for (const [name, text] of Object.entries({ "package.json": '{"type":"module"}', ...files })) {
    writeFileSync(join(directory, name), text);
  }
  return directory;
}
