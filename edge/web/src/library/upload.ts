import { uploadScan } from "../box/scans.ts";
import { stayAwake } from "../capture/awake.ts";
import { go, viewerOf } from "../routes.ts";
import { element } from "../ui/dom.ts";
import { Meter, Sheet } from "../ui/sheet.ts";
import { megabytes } from "../ui/words.ts";

// Kept alive here: Safari forgets an input that nothing refers to while its picker is open.
const picker = element("input", { type: "file", accept: "video/*,image/*,.heic,.mkv", multiple: true });

/** Makes a scan from one video, or many photos, in the gallery. */
export function pickFiles(): void {
  picker.value = "";
  picker.onchange = () => picker.files?.length && send([...picker.files]);
  picker.click();
}

function send(files: File[]): Promise<void> {
  const meter = new Meter(files.length === 1 ? files[0].name : `${files.length} photos`);
  const sheet = new Sheet("Upload", meter.element);
  stayAwake(sheet.closed);
  return sheet.attempt(async () => {
    const id = await uploadScan(files, sheet.closed, (bytes, total) => {
      meter.set(total && bytes / total, `${megabytes(bytes)} of ${megabytes(total ?? bytes)}`);
    });
    go(viewerOf(id));
  });
}
