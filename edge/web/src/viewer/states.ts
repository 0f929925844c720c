/** What the viewer says, and offers, about a scan that is not done. */

import { finishScan, type Scan } from "../box/scans.ts";
import { askForMotion } from "../capture/gravity.ts";
import { captureOf, goInstead, LIBRARY } from "../routes.ts";
import { type Action, button } from "../ui/buttons.ts";
import { type Child, div, element } from "../ui/dom.ts";
import { notice } from "../ui/notice.ts";
import type { Meter } from "../ui/sheet.ts";
import { askToDelete } from "./manage.ts";

export function card(title: string, text: string, ...choices: Child[]): HTMLElement {
  return div("card", element("h2", {}, title), element("p", {}, text), div("row", ...choices));
}

export function failedNotice(scan: Scan): HTMLElement {
  const leave = () => goInstead(LIBRARY);
  const choices = [
    button("Delete", () => askToDelete(scan, leave), "danger"),
    button("Back to scans", leave, "primary"),
  ];
  return notice("warning", "This scan failed", scan.problem ?? "The box's log says why.", ...choices);
}

export function finishingCard({ problem }: Scan, meter: Meter): HTMLElement {
  const note = problem ?? "You can close this page. The box carries on.";
  return div("card", meter.element, element("p", { className: "quiet" }, note));
}

export function interruptedCard({ problem }: Scan, finish: Action): HTMLElement {
  const text = `${problem ?? ""} What was filmed is safe on the box.`;
  return card("This scan was interrupted", text, button("Finish this scan", finish, "primary"));
}

export function pausedCard({ id }: Scan): HTMLElement {
  const resume = () => {
    void askForMotion();
    goInstead(captureOf(id));
  };
  const choices = [button("Finish", () => finishScan(id)), button("Go on scanning", resume, "primary")];
  return card("No video is arriving", "Go on from this device, or finish with what there is.", ...choices);
}
