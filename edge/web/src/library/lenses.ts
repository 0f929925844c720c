/** The lens is chosen before a scan, because a scan has one focal length. */

import { chooseLens, lenses, lensOf, openCamera, release } from "../capture/camera.ts";
import { onAbort } from "../time.ts";
import { button } from "../ui/buttons.ts";
import { div, element } from "../ui/dom.ts";
import { Sheet } from "../ui/sheet.ts";

export function pickLens(): Promise<void> {
  const preview = element("video", { className: "lens-preview", autoplay: true, muted: true, playsInline: true });
  const sheet = new Sheet("Lens", preview);
  const choices = element("fieldset", { className: "list", ariaLabel: "Lens" });

  async function open(): Promise<MediaStream> {
    if (preview.srcObject) release(preview.srcObject as MediaStream);
    choices.disabled = true;
    const stream = await openCamera();
    choices.disabled = false;
    onAbort(sheet.closed, () => release(stream));
    preview.srcObject = stream;
    return stream;
  }

  return sheet.attempt(async () => {
    const inUse = lensOf(await open());
    for (const [index, { deviceId, label }] of (await lenses()).entries()) {
      const onchange = () => {
        chooseLens(deviceId);
        void sheet.attempt(open);
      };
      const radio = element("input", { type: "radio", name: "lens", checked: deviceId === inUse, onchange });
      choices.append(element("label", { className: "choice" }, label || `Camera ${index + 1}`, radio));
    }
    const help = element("p", { className: "quiet" }, "The main rear lens suits most scans; a wide one, small rooms.");
    sheet.show(
      preview,
      choices,
      help,
      div(
        "row",
        button("Done", () => sheet.close(), "primary"),
      ),
    );
  });
}
