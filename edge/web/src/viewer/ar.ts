/** "View in AR": splats through WebXR where there is that, and a mesh in Quick Look on Apple's devices. */

import type { Scan } from "../box/scans.ts";
import { readSpz } from "../scene/spz.ts";
import { placeInRoom } from "../scene/webxr.ts";
import { onAbort } from "../time.ts";
import { button } from "../ui/buttons.ts";
import { div, element } from "../ui/dom.ts";
import { Sheet } from "../ui/sheet.ts";
import { fetchFile, prepare, save } from "./exporting.ts";
import { queryFor, tightestPart } from "./including.ts";
import { hasQuickLook, quickLookLink, safariHasQuickLook } from "./quick-look.ts";

type Way = (sheet: Sheet, scan: Scan) => Promise<void>;

/** Gives what the button does, or null where this browser has no AR. */
export async function findAr(): Promise<((scan: Scan) => Promise<void>) | null> {
  const hasWebXr = await navigator.xr?.isSessionSupported("immersive-ar").catch(() => false);
  const way: Way | false = hasWebXr ? throughWebXr : hasQuickLook() && throughQuickLook;
  if (!way) return null;
  return (scan) => {
    const sheet = new Sheet("View in AR");
    return sheet.attempt(() => way(sheet, scan));
  };
}

// Either way starts only from a tap, and the first tap has expired by the time that the file is here.

async function throughWebXr(sheet: Sheet, scan: Scan): Promise<void> {
  const query = { preset: "ar", ...queryFor(scan, tightestPart(scan)) };
  const prepared = await prepare(sheet, scan, { extension: "spz", query, work: "The box is preparing the scene" });
  const mesh = await readSpz(await fetchFile(sheet, prepared));
  const start = () =>
    sheet.attempt(async () => {
      await placeInRoom(mesh, scan.scale !== null);
      sheet.close();
    });
  sheet.show(ready(scan), div("row", button("Place in your room", start, "primary", "ar")));
}

async function throughQuickLook(sheet: Sheet, scan: Scan): Promise<void> {
  const query = { mesh: "1", ...queryFor(scan, tightestPart(scan)) };
  const wanted = { extension: "usdz", query, work: "The box is building a mesh" };
  const prepared = await prepare(sheet, scan, wanted);
  const link = quickLookLink("");
  let place: () => unknown = () => link.click();
  if (safariHasQuickLook()) {
    // Quick Look fetches by itself, and has not been told to trust the box's certificate. A blob needs a file name.
    Object.assign(link, { href: URL.createObjectURL(await fetchFile(sheet, prepared)), download: prepared.name });
    onAbort(sheet.closed, () => URL.revokeObjectURL(link.href));
  } else {
    // An address works once, and not for long. The box has kept the file.
    place = () => sheet.attempt(async () => save(sheet, await prepare(sheet, scan, wanted)));
  }
  sheet.show(ready(scan), div("row", button("Place in your room", place, "primary", "ar")), link);
}

function ready(scan: Scan): HTMLElement {
  const size = scan.scale === null ? "Its size is a guess until you set it with Measure." : "It will be life-size.";
  return element("p", {}, `Ready. Point the phone at the floor or a table. ${size}`);
}
