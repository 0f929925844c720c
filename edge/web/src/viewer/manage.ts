/** A scan's Options: its figures and warnings, its footage, renaming and deleting. */

import { changeScan, type DiskUse, deleteScan, dropFootage, getDiskUse, type Scan } from "../box/scans.ts";
import { offerToAdd } from "../library/adding.ts";
import { button } from "../ui/buttons.ts";
import { div, element, fill, setText } from "../ui/dom.ts";
import { type IconName, icon } from "../ui/icons.ts";
import { askFirst, Sheet } from "../ui/sheet.ts";
import { date, diskSize, splatCount } from "../ui/words.ts";

const MAX_NAME_LENGTH = 200;

export interface Outcomes {
  changed(): unknown;
  deleted(): unknown;
}

export function manage(scan: Scan, outcomes: Outcomes): void {
  const choice = (label: string, next: () => void, picture: IconName, look = "plain") => {
    const instead = () => {
      sheet.close();
      next();
    };
    return button(label, instead, look, picture);
  };
  const [list, footage] = [facts(scan), div("row")];
  const sheet: Sheet = new Sheet(
    scan.name,
    list,
    ...notes(scan).map((note) => element("p", { className: "problem" }, icon("info"), note)),
    footage,
    !scan.read_only &&
      div(
        "row",
        choice("Rename", () => rename(scan, outcomes.changed), "rename"),
        choice("Delete", () => askToDelete(scan, outcomes.deleted), "remove", "danger"),
      ),
  );
  if (scan.read_only) return;
  const kept = scan.clips.some((clip) => clip.kind !== "file" && !clip.dropped);
  if (scan.state === "done") {
    const drop = kept && choice("Drop footage", () => askToDrop(scan, outcomes.changed), "footage");
    fill(
      footage,
      choice("Add to this scan", () => offerToAdd(scan), "add"),
      drop,
    );
  }
  // Its place is kept, so that no button moves under a finger.
  const used = element("div", {}, "…");
  const detail = element("small", {}, "\u00a0");
  list.append(element("dt", {}, "On disk"), element("dd", {}, used, detail));
  const show = ({ total, footage, free }: DiskUse) => {
    setText(used, `${diskSize(total)}${footage ? `, footage ${diskSize(footage)}` : ""}`);
    setText(detail, `${diskSize(free)} free on the box`);
  };
  getDiskUse(scan.id, sheet.closed).then(show, () => setText(used, "Not known"));
}

/** What the user should know of a scan, the gravest first. */
export function notes({ problem, warnings }: Scan): string[] {
  return problem ? [problem, ...warnings] : warnings;
}

function askToDrop(scan: Scan, changed: () => unknown): void {
  const consequence =
    "The videos and photos that it was made from are erased from the box, for good. The scene stays, and can still " +
    "be added to. Improve then has only its keyframes to work from.";
  askFirst("Drop the footage?", consequence, "Drop", async () => {
    await dropFootage(scan.id);
    await changed();
  });
}

export function askToDelete(scan: Scan, deleted: () => unknown): void {
  askFirst(`Delete “${scan.name}”?`, "The scene and its footage will be erased from the box.", "Delete", async () => {
    await deleteScan(scan.id);
    await deleted();
  });
}

function rename(scan: Scan, renamed: () => unknown): void {
  const name = element("input", {
    value: scan.name,
    required: true,
    pattern: String.raw`.*\S.*`,
    maxLength: MAX_NAME_LENGTH,
    ariaLabel: "Name",
    autofocus: true,
  });
  const onsubmit = (event: Event) => {
    event.preventDefault();
    void sheet.attempt(async () => {
      await changeScan(scan.id, { name: name.value.trim() });
      sheet.close();
      await renamed();
    });
  };
  const save = element("button", { className: "primary" }, "Save");
  const sheet: Sheet = new Sheet("Rename", element("form", { className: "row", onsubmit }, name, save));
  name.select();
}

function facts({ created, counts, scale }: Scan): HTMLElement {
  const rows = [
    ["Made", date(created)],
    ["Scene", counts.splats && splatCount(counts.splats)],
    ["Tracked", counts.frames && `${counts.posed} of ${counts.frames} frames`],
    ["Size", scale === null ? "A guess" : "Set by measuring"],
  ].filter((row): row is string[] => Boolean(row[1]));
  return element("dl", {}, ...rows.flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]));
}
