// Bundles the app into ../static, which the box serves.

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const OUT = "../static";
const read = (path) => readFileSync(path, "utf8");

const { outputFiles, metafile } = await build({
  entryPoints: { app: "src/main.ts", style: "src/styles/index.css", icon: "src/icon.svg" },
  outdir: OUT,
  entryNames: "[name]-[hash]",
  chunkNames: "part-[hash]",
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  target: ["chrome107", "safari16", "firefox119"],
  loader: { ".svg": "copy" },
  banner: { js: "/*! Third-party notices: licenses.txt */" },
  metafile: true,
  write: false,
});

const names = outputFiles.map((file) => basename(file.path));
const page = read("src/index.html").replace(/\{\{(\w+)\}\}/g, (_, entry) => {
  return `/static/${names.find((name) => name.startsWith(`${entry}-`))}`;
});

// Spark's bundle holds its own copy of fflate, which is installed for its licence alone.
const packages = new Set(["node_modules/fflate"]);
for (const input of Object.keys(metafile.inputs)) {
  const folder = input.match(/^node_modules\/(@[^/]+\/)?[^/]+/);
  if (folder) packages.add(folder[0]);
}
const notices = [...packages].sort().map((folder) => {
  const licence = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `== ${JSON.parse(read(join(folder, "package.json"))).name} ==\n\n${read(join(folder, licence))}`;
});

rmSync(OUT, { recursive: true, force: true });
mkdirSync(OUT);
for (const file of outputFiles) {
  writeFileSync(file.path, file.contents);
  writeFileSync(`${file.path}.gz`, gzipSync(file.contents));
}
writeFileSync(join(OUT, "licenses.txt"), notices.join("\n\n"));
writeFileSync(join(OUT, "index.html"), page);
