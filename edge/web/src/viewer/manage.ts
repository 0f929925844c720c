/** Renaming, deleting and describing a scan. */

import { changeScan, deleteScan, type Scan } from "../box/scans.ts";
import { button } from "../ui/buttons.ts";
import { div, element } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { askFirst, Sheet } from "../ui/sheet.ts";
import { date, splatCount } from "../ui/words.ts";

const MAX_NAME_LENGTH = 200;

export interface Outcomes {
  renamed(): unknown;
  deleted(): unknown;
}

export function manage(scan: Scan, outcomes: Outcomes): void {
  const instead = (next: () => void) => () => {
    sheet.close();
    next();
  };
  const toRename = instead(() => rename(scan, outcomes.renamed));
  const toDelete = instead(() => askToDelete(scan, outcomes.deleted));
  const sheet: Sheet = new Sheet(
    scan.name,
    facts(scan),
    ...scan.warnings.map((warning) => element("p", { className: "problem" }, icon("info"), warning)),
    !scan.read_only &&
      div("row", button("Rename", toRename, "plain", "rename"), button("Delete", toDelete, "danger", "remove")),
  );
}

export function askToDelete(scan: Scan, deleted: () => unknown): void {
  askFirst(`Delete “${scan.name}”?`, "The scene and its pictures will be erased from the box.", "Delete", async () => {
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
