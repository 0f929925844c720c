/** The Download sheet: what the file is for, and behind that, every format. */

import type { Scan } from "../box/scans.ts";
import { div, element } from "../ui/dom.ts";
import { Sheet } from "../ui/sheet.ts";
import { choice, prepare, save } from "./exporting.ts";
import { Including } from "./including.ts";

type Format = [title: string, use: string, extension: string, kind: "splats" | "mesh"];

const PURPOSES: Format[] = [
  ["For a splat editor", "SuperSplat and the like. PLY, at full quality", "ply", "splats"],
  ["For a splat viewer", "SPZ, a tenth of the size", "spz", "splats"],
  ["For Blender or a game", "A textured mesh, as GLB", "glb", "mesh"],
  ["For AR on an iPhone", "A textured mesh, as USDZ", "usdz", "mesh"],
  ["For 3D printing", "The shape alone, as STL", "stl", "mesh"],
];
const SPLAT_FORMATS: Format[] = [
  ["SPZ", "Small, for most splat viewers", "spz", "splats"],
  ["PLY", "Full quality, for editors", "ply", "splats"],
  ["SOG", "Compact, for PlayCanvas and the web", "sog", "splats"],
  ["GLB", "For engines that read glTF splats", "glb", "splats"],
  ["USDZ", "For tools that read OpenUSD splats", "usdz", "splats"],
];
const MESH_FORMATS: Format[] = [
  ["GLB mesh", "For Blender, game engines and Android", "glb", "mesh"],
  ["USDZ mesh", "For iPhone, iPad and Mac", "usdz", "mesh"],
  ["OBJ mesh", "With its texture, zipped, for CAD and older tools", "zip", "mesh"],
  ["STL mesh", "In millimetres, for slicers", "stl", "mesh"],
];

export function offerDownloads(scan: Scan): void {
  const sheet = new Sheet("Download");
  const including = new Including(scan, scan.crop ? "box" : "none", sheet.closed);
  const light = element("input", { type: "checkbox" });

  async function take([, , extension, kind]: Format): Promise<void> {
    const query = { ...including.query, ...(kind === "mesh" ? { mesh: "1" } : light.checked && { preset: "ar" }) };
    const work = kind === "mesh" ? "The box is building a mesh" : "The box is preparing the file";
    save(sheet, await prepare(sheet, scan, { extension, query, work }));
  }

  const row = (format: Format) => choice(format[0], format[1], "download", () => sheet.attempt(() => take(format)));
  const list = (formats: Format[]) => div("list", ...formats.map(row));
  const formats = div(
    "sheet-body",
    element("h3", {}, "Gaussian splats"),
    element("label", { className: "option" }, "Fewer splats, for phones and headsets", light),
    list(SPLAT_FORMATS),
    element("h3", {}, "Meshes"),
    list(MESH_FORMATS),
  );
  sheet.show(
    including.element,
    list(PURPOSES),
    element("details", {}, element("summary", {}, "All formats"), formats),
    scan.scale === null && element("p", { className: "quiet" }, "The size is a guess until you set it with Measure."),
  );
}
