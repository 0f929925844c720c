/** Fetches an export while a sheet shows how it is going. */

import { download } from "../box/http.ts";
import { type Scan, scanPath } from "../box/scans.ts";
import { Meter, type Sheet } from "../ui/sheet.ts";
import { megabytes } from "../ui/words.ts";

export type Query = Record<string, string>;

export function fetchExport(sheet: Sheet, scan: Scan, extension: string, query: Query): Promise<Blob> {
  const meter = new Meter(query.mesh ? "The box is building a mesh" : "The box is preparing the file");
  sheet.show(meter.element);
  const search = String(new URLSearchParams(query));
  const path = scanPath(scan.id, `/scene.${extension}${search && `?${search}`}`);
  return download(path, sheet.closed, (bytes, total) => meter.set(total && bytes / total, megabytes(bytes)));
}

export function fileName(scan: Scan, extension: string): string {
  return `${scan.name.replace(/[\\/:*?"<>|\p{Cc}]+/gu, "-").replace(/^\.+/, "") || "scan"}.${extension}`;
}

/** The user's own box if there is one, else what the walk circled. */
export function tightestCrop(scan: Scan): string {
  if (scan.crop) return "box";
  return scan.subject ? "subject" : "none";
}
