/** Makes a scan, or adds to one, from videos, photos or a zip in the gallery. */

import { uploadFootage } from "../box/scans.ts";
import { stayAwake } from "../capture/awake.ts";
import { goAfresh, viewerOf } from "../routes.ts";
import { onAbort } from "../time.ts";
import { button } from "../ui/buttons.ts";
import { div, element } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { Meter, Sheet } from "../ui/sheet.ts";
import { counted, megabytes } from "../ui/words.ts";

/** As the box has them. */
const [MAX_BYTES, MAX_FILES, MAX_VIDEOS] = [8e9, 3000, 20];
const KINDS = {
  video: /\.(mp4|mov|m4v|webm|mkv|avi|mts|m2ts|ts|3gp|mpe?g|wmv)$/i,
  photo: /\.(jpe?g|hei[cf]|hif|avif|png|webp|tiff?|bmp)$/i,
  zip: /\.zip$/i,
};

// Kept alive here: Safari forgets an input that nothing refers to while its picker is open.
const picker = element("input", { type: "file", accept: "video/*,image/*,.heic,.mkv,.zip", multiple: true });
let picking = new AbortController();

export function pickFiles(addTo?: string): void {
  picking.abort();
  const awake = new AbortController();
  picking = awake;
  stayAwake(awake.signal); // iOS grants it only within seconds of a tap, and picking takes longer
  picker.value = "";
  picker.oncancel = () => awake.abort();
  picker.onchange = () => {
    if (!picker.files?.length) return awake.abort();
    picking = new AbortController();
    const sheet = new Sheet(addTo ? "Add to this scan" : "Upload");
    onAbort(sheet.closed, () => awake.abort());
    const files = [...picker.files];
    const why = whyNot(files);
    if (why) refuse(sheet, why, addTo);
    else void send(sheet, files, addTo);
  };
  picker.click();
}

function refuse(sheet: Sheet, why: string, addTo?: string): void {
  const pickOthers = () => {
    sheet.close();
    pickFiles(addTo);
  };
  const problem = element("p", { className: "problem", role: "alert" }, icon("warning"), why);
  sheet.show(problem, div("row", button("Choose again", pickOthers, "primary")));
}

function send(sheet: Sheet, files: File[], addTo?: string): Promise<void> {
  sheet.show(
    div(
      "row",
      button("Try again", () => send(sheet, files, addTo), "primary"),
    ),
  ); // what is left if it fails
  return sheet.attempt(async () => {
    const meter = new Meter(describe(files));
    sheet.show(meter.element, element("p", { className: "quiet" }, "Keep this page open until the box has it all."));
    sheet.guard("Stop the upload?", "What has been sent so far is thrown away.", "Stop");
    const id = await uploadFootage(files, addTo, sheet.closed, (bytes, total) => {
      if (bytes === total) meter.set(null, "Storing…");
      else meter.set(total && bytes / total, `${megabytes(bytes)} of ${megabytes(total ?? bytes)}`);
    });
    sheet.close();
    goAfresh(viewerOf(id));
  });
}

function countOf(files: File[], kind: RegExp): number {
  return files.filter((file) => kind.test(file.name)).length;
}

function describe(files: File[]): string {
  if (files.length === 1) return files[0].name;
  const counts = Object.entries(KINDS).map(([noun, kind]) => [countOf(files, kind), noun] as const);
  return new Intl.ListFormat("en").format(counts.filter(([count]) => count).map((each) => counted(...each)));
}

/** Every file is used, or none is sent. A single one may be a video of any name. */
function whyNot(files: File[]): string | null {
  const photos = countOf(files, KINDS.photo);
  const stranger = files.length > 1 && files.find(({ name }) => !Object.values(KINDS).some((kind) => kind.test(name)));
  if (stranger) return `“${stranger.name}” is not a video, a photo or a zip that the box reads.`;
  if (photos === 1) return "One photo is too few. Choose videos, or many photos taken while moving.";
  if (files.length > MAX_FILES) return `An upload may hold ${MAX_FILES} files at most.`;
  if (files.length - photos > MAX_VIDEOS) return `An upload may hold ${MAX_VIDEOS} videos at most.`;
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  return bytes > MAX_BYTES ? `An upload may be ${MAX_BYTES / 1e9} GB at most. Trim the video.` : null;
}
