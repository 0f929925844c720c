/** "View in AR": splats through WebXR where there is that, and a mesh in Quick Look on Apple's devices. */

import type { Scan } from "../box/scans.ts";
import { readSpz } from "../scene/spz.ts";
import { placeInRoom } from "../scene/webxr.ts";
import { onAbort } from "../time.ts";
import { button } from "../ui/buttons.ts";
import { div, element } from "../ui/dom.ts";
import { Sheet } from "../ui/sheet.ts";
import { fetchExport, fileName, tightestCrop } from "./exporting.ts";

type Way = (sheet: Sheet, scan: Scan) => Promise<void>;

/** Gives what the button does, or null where this browser has no AR. */
export async function findAr(): Promise<((scan: Scan) => Promise<void>) | null> {
  const hasWebXr = await navigator.xr?.isSessionSupported("immersive-ar").catch(() => false);
  const way: Way | false = hasWebXr ? throughWebXr : element("a").relList.supports("ar") && throughQuickLook;
  if (!way) return null;
  return (scan) => {
    const sheet = new Sheet("View in AR");
    return sheet.attempt(() => way(sheet, scan));
  };
}

// Either way starts only from a tap, and the first tap has expired by the time that the file is here.

async function throughWebXr(sheet: Sheet, scan: Scan): Promise<void> {
  const file = await fetchExport(sheet, scan, "spz", { preset: "ar", crop: tightestCrop(scan) });
  const mesh = await readSpz(file);
  const start = () =>
    sheet.attempt(async () => {
      await placeInRoom(mesh, scan.scale !== null);
      sheet.close();
    });
  sheet.show(ready(scan), div("row", button("Place in your room", start, "primary", "ar")));
}

async function throughQuickLook(sheet: Sheet, scan: Scan): Promise<void> {
  const file = await fetchExport(sheet, scan, "usdz", { mesh: "1", crop: tightestCrop(scan) });
  const href = URL.createObjectURL(file);
  // Safari opens Quick Look for a link whose only child is a picture, and a blob needs a file name.
  const link = element("a", { rel: "ar", href, download: fileName(scan, "usdz"), hidden: true }, element("img"));
  onAbort(sheet.closed, () => URL.revokeObjectURL(href));
  const start = button("Place in your room", () => link.click(), "primary", "ar");
  sheet.show(ready(scan), div("row", start), link);
}

function ready(scan: Scan): HTMLElement {
  const size = scan.scale === null ? "Its size is a guess until you set it with Measure." : "It will be life-size.";
  return element("p", {}, `Ready. Point the phone at the floor or a table. ${size}`);
}
