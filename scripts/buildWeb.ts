import { copyFileSync, globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build, type Plugin } from "esbuild";

const rootDirectory = join(import.meta.dirname, "..");
const outputDirectory = join(rootDirectory, "dist/web");
const assetDirectory = join(outputDirectory, "assets");

/** GraphiQL inlines two fonts without their licences. System fonts replace them. */
const removeInlinedFontsPlugin: Plugin = {
  name: "without-inlined-fonts",
  setup: (bundler) =>
    bundler.onLoad({ filter: /graphiql.dist.style\.css$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replaceAll(
        /@font-face\s*\{[^}]*(Roboto|Fira Code)[^}]*\}/g,
        "",
      ),
      loader: "css",
    })),
};

const { outputFiles, metafile } = await build({
  absWorkingDir: rootDirectory,
  entryPoints: {
    page: "./src/web/page/main.ts",
    playground: "./src/web/playground/main.ts",
    icon: "./src/web/icon.svg",
    "editor.worker": "monaco-editor/editor/editor.worker.js",
    "graphql.worker": "monaco-graphql/esm/graphql.worker.js",
    "json.worker": "monaco-editor/languages/features/json/json.worker.js",
  },
  outdir: assetDirectory,
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  loader: { ".graphql": "text", ".svg": "copy", ".ttf": "file", ".woff2": "file" },
  plugins: [removeInlinedFontsPlugin],
  metafile: true,
  write: false,
});

/** The licence of every package that has code or a font in the bundle. */
function collectLicenses(): string {
  const packageDirectories = Object.values(metafile.outputs)
    .flatMap((output) => Object.keys(output.inputs))
    .flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []);
  const sections = [...new Set(packageDirectories)].map((packageDirectory) => {
    const readPackageFile = (file: string) =>
      readFileSync(join(rootDirectory, packageDirectory, file), "utf8").trim();
    const { name, version, license } = JSON.parse(readPackageFile("package.json"));
    const files = globSync("{[Ll][Ii][Cc][Ee][Nn]*,NOTICE*,ThirdPartyNotices*}", {
      cwd: join(rootDirectory, packageDirectory),
    });
    return [`${name} ${version} (${license})`, ...files.map(readPackageFile)].join("\n\n");
  });
  return `${[...new Set(sections)].toSorted().join(`\n\n${"=".repeat(80)}\n\n`)}\n`;
}

// Cleared only now, so that a failed build keeps the previous output.
rmSync(outputDirectory, { recursive: true, force: true });
mkdirSync(assetDirectory, { recursive: true });
for (const { path, contents } of outputFiles) {
  // Each lazy chunk gets a style sheet that nothing loads: playground.css has the same rules.
  if (/-[A-Z0-9]{8}\.css$/.test(path)) continue;
  writeFileSync(path, contents);
  if (/\.(js|css)$/.test(path)) writeFileSync(`${path}.gz`, gzipSync(contents));
}
writeFileSync(join(assetDirectory, "licenses.txt"), collectLicenses());
for (const page of ["index.html", "playground.html"]) {
  copyFileSync(join(rootDirectory, "src/web", page), join(outputDirectory, page));
}
