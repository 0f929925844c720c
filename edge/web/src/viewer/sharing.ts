/** The Share sheet: the scene for someone who has no walksplat, through the device's own share sheet if it has one. */

import type { Scan } from "../box/scans.ts";
import { onAbort } from "../time.ts";
import { button } from "../ui/buttons.ts";
import { div, element } from "../ui/dom.ts";
import type { IconName } from "../ui/icons.ts";
import { Sheet } from "../ui/sheet.ts";
import { megabytes } from "../ui/words.ts";
import { choice, fetchFile, type Prepared, prepare, save } from "./exporting.ts";
import { Including, tightestPart } from "./including.ts";

type Form = [title: string, use: string, picture: IconName, extension: string, type: string, work: string];

const FORMS: Form[] = [
  ["A page", "One file that opens in any browser, offline", "page", "html", "text/html", "making the page"],
  ["A video", "A tour, for chats and social media", "video", "mp4", "video/mp4", "filming the tour"],
  ["A website", "A folder to host and embed, with AR", "website", "zip", "application/zip", "building the website"],
];
/** Chrome shares nothing larger. */
const MAX_SHARED_BYTES = 50 * 2 ** 20;

/** `forgetView` undoes "Start here". */
export function offerSharing(scan: Scan, forgetView: () => Promise<void>): void {
  const sheet = new Sheet("Share");
  const including = new Including(scan, tightestPart(scan), sheet.closed);

  async function share([, , , extension, type, work]: Form): Promise<void> {
    const prepared = await prepare(sheet, scan, { extension, query: including.query, work: `The box is ${work}` });
    const sendable = navigator.canShare?.({ files: [new File([], prepared.name, { type })] });
    // A website goes to a host, not to a friend.
    if (sendable && extension !== "zip" && prepared.bytes <= MAX_SHARED_BYTES) await offerSending(sheet, prepared);
    else save(sheet, prepared);
  }

  const row = (form: Form) => choice(form[0], form[1], form[2], () => sheet.attempt(() => share(form)));
  const forget = button("Forget", () => sheet.attempt(() => forgetView().then(() => opening.remove())));
  const opening = div("option", "It opens on the view that you saved", forget);
  sheet.show(
    including.element,
    div("list", ...FORMS.map(row)),
    Boolean(scan.view) && opening,
    element("p", { className: "quiet" }, "Only what is included is sent: no photos, and no way into your box."),
  );
}

/** The device's share sheet opens only from a tap, and the first tap has expired by the time that the file is here. */
async function offerSending(sheet: Sheet, prepared: Prepared): Promise<void> {
  const file = await fetchFile(sheet, prepared);
  const send = async () => {
    try {
      await navigator.share({ files: [file] });
      sheet.close();
    } catch (error) {
      if ((error as DOMException).name === "AbortError") return; // the user changed their mind
      throw new Error("This device would not send the file. Save it, and attach it to a message.");
    }
  };
  const url = URL.createObjectURL(file);
  // Long enough for the browser to have asked the user where to save.
  onAbort(sheet.closed, () => setTimeout(() => URL.revokeObjectURL(url), 120_000));
  const keep = button("Save", () => save(sheet, { ...prepared, url }), "plain", "download");
  const choices = div(
    "row",
    keep,
    button("Send", () => sheet.attempt(send), "primary", "share"),
  );
  sheet.show(element("p", {}, `${file.name} is ready: ${megabytes(file.size)}.`), choices);
}
