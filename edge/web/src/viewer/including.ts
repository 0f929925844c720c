/** The choice of how much of a scene goes into a file. */

import { download } from "../box/http.ts";
import type { Scan } from "../box/scans.ts";
import { onAbort } from "../time.ts";
import { div, element, fill } from "../ui/dom.ts";
import { Meter } from "../ui/sheet.ts";
import { sentence } from "../ui/toast.ts";
import { exportPath, type Query } from "./exporting.ts";

export type Part = "box" | "subject" | "none";

/** The user's own box if there is one, else what the walk circled. */
export function tightestPart(scan: Scan): Part {
  if (scan.crop) return "box";
  return scan.subject ? "subject" : "none";
}

/** It leaves nothing to what the box has stored, which another device may change at any moment. */
export function queryFor({ crop }: Scan, part: Part): Query {
  return part === "box" && crop ? { box: [...crop.min, ...crop.max].join() } : { crop: part };
}

export class Including {
  private readonly select: HTMLSelectElement;
  private readonly preview = element("figure", { className: "preview", hidden: true });
  readonly element: HTMLElement;

  constructor(
    private readonly scan: Scan,
    first: Part,
    private readonly signal: AbortSignal,
  ) {
    this.select = element(
      "select",
      { onchange: () => this.showChoice() },
      scan.crop && new Option("Inside the crop box", "box"),
      new Option("The whole scene", "none"),
      scan.subject && new Option("The subject alone", "subject"),
    );
    this.select.value = first;
    this.element = div("including", element("label", { className: "option" }, "Include", this.select), this.preview);
    this.element.hidden = this.select.length < 2;
    this.showChoice();
  }

  get query(): Query {
    return queryFor(this.scan, this.select.value as Part);
  }

  private showChoice(): void {
    this.preview.hidden = this.select.value !== "subject";
    if (!this.preview.hidden && !this.preview.firstChild) void this.showSubject();
  }

  /** The box decides where the subject ends, so the user sees its result before taking it. */
  private async showSubject(): Promise<void> {
    const caption = (text: string) => element("figcaption", { className: "quiet" }, text);
    fill(this.preview, new Meter("Cutting out the subject").element);
    try {
      const src = URL.createObjectURL(await download(exportPath(this.scan, "jpg", { crop: "subject" }), this.signal));
      onAbort(this.signal, () => URL.revokeObjectURL(src));
      const picture = element("img", { src, alt: "The subject alone, from three sides" });
      fill(this.preview, picture, caption("To keep the ground, or more of it, use Crop instead."));
    } catch (error) {
      fill(this.preview, caption(sentence(error)));
    }
  }
}
