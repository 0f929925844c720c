// Bundles the app into ../static, which the box serves, and its viewer once more as one script, for shared pages.

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const OUT = "../static";
const read = (path) => readFileSync(path, "utf8");

const COMMON = {
  outdir: OUT,
  bundle: true,
  minify: true,
  target: ["chrome107", "safari16", "firefox119"],
  write: false,
};

const { outputFiles, metafile } = await build({
  ...COMMON,
  entryPoints: { app: "src/main.ts", style: "src/styles/index.css", icon: "src/icon.svg" },
  entryNames: "[name]-[hash]",
  chunkNames: "part-[hash]",
  splitting: true,
  format: "esm",
  loader: { ".svg": "copy" },
  banner: { js: "/*! Third-party notices: licenses.txt */" },
  metafile: true,
});

const names = outputFiles.map((file) => basename(file.path));
const page = read("src/index.html").replace(/\{\{(\w+)\}\}/g, (_, entry) => {
  return `/static/${names.find((name) => name.startsWith(`${entry}-`))}`;
});

// Spark's bundle holds its own copy of fflate.
const packages = new Set(["node_modules/fflate"]);
for (const input of Object.keys(metafile.inputs)) {
  const folder = input.match(/node_modules\/(@[^/]+\/)?[^/]+/);
  if (folder) packages.add(folder[0]);
}
const notices = [...packages].sort().map((folder) => {
  const licence = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `== ${JSON.parse(read(join(folder, "package.json"))).name} ==\n\n${read(join(folder, licence))}`;
});

// A classic script, since a page that was opened from a file may not import modules.
const shared = await build({
  ...COMMON,
  entryPoints: { page: "src/page/main.ts", unpack: "src/page/unpack.ts", look: "src/styles/page.css" },
  format: "iife",
});
const part = (name) => shared.outputFiles.find((file) => basename(file.path) === name).text;

rmSync(OUT, { recursive: true, force: true });
mkdirSync(OUT);
for (const file of outputFiles) {
  writeFileSync(file.path, file.contents);
  writeFileSync(`${file.path}.gz`, gzipSync(file.contents));
}
writeFileSync(join(OUT, "licenses.txt"), notices.join("\n\n"));
writeFileSync(join(OUT, "index.html"), page);
writeFileSync(join(OUT, "page.js.gz"), gzipSync(part("page.js"), { level: 9 }));
writeFileSync(join(OUT, "unpack.js"), part("unpack.js"));
// Every shared page is a copy of these libraries, so it carries their licences where they can be read.
const licences = `<!-- The viewer in this page is built on these.\n\n${notices.join("\n\n").replaceAll("--", "- -")}\n-->\n`;
const sharedPage = read("src/page/page.html").replace("{{style}}", () => `<style>${part("look.css")}</style>`);
writeFileSync(join(OUT, "page.html"), sharedPage + licences);
