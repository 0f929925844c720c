/** What the viewer says, and offers, about the work on a scan. */

import type { Status } from "../box/feed.ts";
import { cancelWork, finishScan, hasFootage, refineScan, type Scan } from "../box/scans.ts";
import { askForMotion } from "../capture/gravity.ts";
import { offerToAdd } from "../library/adding.ts";
import { captureOf, goInstead, LIBRARY, NEW_SCAN, reopen } from "../routes.ts";
import { button } from "../ui/buttons.ts";
import { type Child, div, element, fill } from "../ui/dom.ts";
import { notice } from "../ui/notice.ts";
import { askFirst, Meter, Sheet } from "../ui/sheet.ts";
import { counted, placeInLine, timeLeft } from "../ui/words.ts";
import { askToDelete } from "./manage.ts";

const WORK = { scan: "Building your scene", add: "Adding to your scene", improve: "Improving your scene" };

function card(title: string, text: string, ...choices: Child[]): HTMLElement {
  return div("card", element("h2", {}, title), element("p", {}, text), div("row", ...choices));
}

async function refine({ id }: Scan): Promise<void> {
  await refineScan(id);
  reopen();
}

function film(address: string): void {
  void askForMotion();
  goInstead(address);
}

export function offerImprove(scan: Scan): void {
  const how = hasFootage(scan)
    ? "The box goes through all of the footage again, with any frames that it had no time for, and fits the scene for longer."
    : "The box fits the scene for longer, to the pictures that it has kept.";
  const add = () => {
    sheet.close();
    offerToAdd(scan);
  };
  const start = () => sheet.attempt(() => refine(scan));
  const sheet: Sheet = new Sheet(
    "Improve",
    element("p", {}, `${how} That sharpens it, but cannot fill in what was never filmed.`),
    element("p", { className: "quiet" }, "It may take minutes. The present scene stays until the new one is done."),
    div("row", button("Add footage", add), button("Start", start, "primary", "improve")),
  );
}

export function failedNotice(scan: Scan): HTMLElement {
  const choices = [
    button("Delete", () => askToDelete(scan, () => goInstead(LIBRARY)), "danger"),
    hasFootage(scan) && button("Try again", () => refine(scan)),
    button("New scan", () => film(NEW_SCAN), "primary"),
  ];
  return notice("warning", "This scan failed", scan.problem ?? "The box's log says why.", ...choices);
}

/** The progress of the box's work, or the scan's place in line. */
export class WorkCard {
  readonly element = div("card");
  private meter?: Meter;
  private title = "";

  show(scan: Scan, { purpose = "scan", ahead, fraction, seconds_left }: Status): void {
    const title = ahead ? placeInLine(ahead) : WORK[purpose];
    if (title !== this.title) {
      this.title = title;
      this.meter = new Meter(title);
      const waiting = ahead ? `The box has ${counted(ahead, "scan")} to do first. ` : "";
      const note = element("p", { className: "quiet" }, `${waiting}You can close this page. The box carries on.`);
      const cancel = () => cancelWork(scan.id).then(reopen);
      const consequence = "The new footage is erased, and the scan stays as it was.";
      const askToCancel = () => askFirst("Stop adding?", consequence, "Stop", cancel, "Go on");
      const stop = purpose !== "scan" && button("Cancel", purpose === "add" ? askToCancel : cancel);
      fill(this.element, this.meter.element, div("aside", note, stop));
    }
    this.meter?.set(fraction || null, seconds_left == null ? "" : timeLeft(seconds_left));
  }
}

/** Of a done scan whose last improvement or addition failed. */
export function problemCard({ problem }: Scan): Child {
  return problem && card("The last step did not complete", `${problem} The scene is as it was.`);
}

export function interruptedCard(scan: Scan): HTMLElement {
  const kept = hasFootage(scan) ? "The footage that reached the box is kept." : "Its keyframes are kept.";
  const text = [scan.problem ?? scan.warnings.at(-1), kept].join(" ");
  return card(
    "This scan was interrupted",
    text,
    button("Finish this scan", () => refine(scan), "primary"),
  );
}

export function pausedCard({ id }: Scan): HTMLElement {
  const choices = [
    button("Finish", () => finishScan(id)),
    button("Go on scanning", () => film(captureOf(id)), "primary"),
  ];
  const text = "The phone may come back with what it filmed meanwhile. Or go on from this device, or finish now.";
  return card("No video is arriving", text, ...choices);
}
