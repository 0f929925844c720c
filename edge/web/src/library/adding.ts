import type { Scan } from "../box/scans.ts";
import { askForMotion } from "../capture/gravity.ts";
import { additionTo, go } from "../routes.ts";
import { button } from "../ui/buttons.ts";
import { div, element } from "../ui/dom.ts";
import { Sheet } from "../ui/sheet.ts";
import { pickFiles } from "./upload.ts";

export function offerToAdd({ id }: Scan): void {
  const walk = () => {
    void askForMotion();
    go(additionTo(id));
  };
  const upload = () => {
    sheet.close();
    pickFiles(id);
  };
  const how = "Begin on something that is in the scan already, then film what is missing. The light may differ.";
  const sheet: Sheet = new Sheet(
    "Add to this scan",
    element("p", {}, how),
    element("p", { className: "quiet" }, "Its size and crop stay. Footage of another place is refused."),
    div("row", button("Upload", upload, "plain", "upload"), button("Walk again", walk, "primary", "walk")),
  );
}
