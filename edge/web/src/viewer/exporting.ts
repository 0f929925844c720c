/** Has the box make a file while a sheet waits, and hands it to the browser. */

import { download, request } from "../box/http.ts";
import { type Scan, scanPath } from "../box/scans.ts";
import { div, element } from "../ui/dom.ts";
import { type IconName, icon } from "../ui/icons.ts";
import { Meter, type Sheet } from "../ui/sheet.ts";
import { toast } from "../ui/toast.ts";
import { megabytes } from "../ui/words.ts";

export type Query = Record<string, string>;

export interface Wanted {
  extension: string;
  query: Query;
  /** What the box is doing meanwhile. */
  work: string;
}

/** Its address needs no token, and works once. */
export interface Prepared {
  url: string;
  name: string;
  bytes: number;
}

export function exportPath(scan: Scan, extension: string, query: Query): string {
  return scanPath(scan.id, `/scene.${extension}?${new URLSearchParams(query)}`);
}

export async function prepare(sheet: Sheet, scan: Scan, { extension, query, work }: Wanted): Promise<Prepared> {
  sheet.show(new Meter(work).element);
  return (await request(exportPath(scan, extension, query), { method: "POST", signal: sheet.closed })).json();
}

/** For what the page itself needs to hold. */
export async function fetchFile(sheet: Sheet, { url, name }: Prepared): Promise<File> {
  const meter = new Meter("Fetching it from the box");
  sheet.show(meter.element);
  const blob = await download(url, sheet.closed, (bytes, total) => meter.set(total && bytes / total, megabytes(bytes)));
  return new File([blob], name, { type: blob.type.split(";")[0] });
}

/** The browser downloads it by itself. Safari would keep a fetched file in memory, twice over. */
export function save(sheet: Sheet, { url, name, bytes }: Prepared): void {
  sheet.close();
  element("a", { href: url, download: name }).click();
  toast(`${name} · ${megabytes(bytes)}`);
}

export function choice(title: string, use: string, picture: IconName, onclick: () => unknown): HTMLElement {
  const words = div("words", element("strong", {}, title), " ", element("small", {}, use));
  return element("button", { className: "choice", onclick }, words, icon(picture));
}
