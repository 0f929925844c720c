import type { Scan } from "../box/scans.ts";
import { div, element } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { Sheet } from "../ui/sheet.ts";
import { toast } from "../ui/toast.ts";
import { megabytes } from "../ui/words.ts";
import { fetchExport, fileName, type Query } from "./exporting.ts";

interface Format {
  extension: string;
  use: string;
  mesh?: boolean;
}

const SPLAT_FORMATS: Format[] = [
  { extension: "spz", use: "Small, for most splat viewers" },
  { extension: "ply", use: "Full quality, for editors like SuperSplat" },
  { extension: "sog", use: "Compact, for PlayCanvas and the web" },
  { extension: "glb", use: "For engines that read glTF splats" },
  { extension: "usdz", use: "For tools that read OpenUSD splats" },
];
const MESH_FORMATS: Format[] = [
  { extension: "glb", use: "For Blender, game engines and Android", mesh: true },
  { extension: "usdz", use: "For iPhone, iPad and Mac", mesh: true },
];
/** Long enough for the browser to have asked the user where to save. */
const KEPT_MS = 120_000;

export function offerDownloads(scan: Scan): void {
  const area = element(
    "select",
    {},
    scan.crop && new Option("Inside the crop box", "box"),
    new Option("The whole scene", "none"),
    scan.subject && new Option("The subject alone", "subject"),
  );
  const light = element("input", { type: "checkbox" });

  async function save({ extension, mesh }: Format): Promise<void> {
    const query: Query = area.selectedIndex ? { crop: area.value } : {};
    if (mesh) query.mesh = "1";
    else if (light.checked) query.preset = "ar";
    const file = await fetchExport(sheet, scan, extension, query);
    const link = element("a", { href: URL.createObjectURL(file), download: fileName(scan, extension) });
    sheet.close();
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), KEPT_MS);
    toast(`${link.download} · ${megabytes(file.size)}`);
  }

  function choice(format: Format): HTMLElement {
    const name = element("strong", {}, `${format.extension.toUpperCase()}${format.mesh ? " mesh" : ""}`);
    const onclick = () => sheet.attempt(() => save(format));
    const words = div("words", name, element("small", {}, format.use));
    return element("button", { className: "choice", onclick }, words, icon("download"));
  }

  const sheet: Sheet = new Sheet(
    "Download",
    area.length > 1 && element("label", { className: "option" }, "Include", area),
    element("label", { className: "option" }, "Fewer splats, for phones and headsets", light),
    element("h3", {}, "Gaussian splats"),
    div("list", ...SPLAT_FORMATS.map(choice)),
    element("h3", {}, "Textured mesh"),
    div("list", ...MESH_FORMATS.map(choice)),
    scan.scale === null && element("p", { className: "quiet" }, "The size is a guess until you set it with Measure."),
  );
}
