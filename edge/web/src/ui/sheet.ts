/** Dialogs: sheets that rise from the bottom of a phone, and sit in the middle of a larger screen. */

import { type Action, button, iconButton } from "./buttons.ts";
import { type Child, div, element, fill } from "./dom.ts";
import { icon } from "./icons.ts";
import { sentence } from "./toast.ts";

export class Sheet {
  private readonly body = div("sheet-body");
  private readonly life = new AbortController();
  private readonly dialog: HTMLDialogElement;
  /** Aborts when the sheet closes, by whatever means. */
  readonly closed = this.life.signal;

  constructor(title: string, ...content: Child[]) {
    const close = iconButton("Close", "close", () => this.close());
    const header = element("header", {}, element("h2", {}, title), close);
    this.dialog = element("dialog", { ariaLabel: title }, div("sheet", header, this.body));
    this.dialog.onclose = () => this.close();
    this.dialog.onclick = (event) => {
      if (event.target === this.dialog) this.close();
    };
    addEventListener("hashchange", () => this.close(), { signal: this.closed });
    fill(this.body, ...content);
    document.body.append(this.dialog);
    this.dialog.showModal();
  }

  show(...content: Child[]): void {
    fill(this.body, ...content);
  }

  close(): void {
    this.dialog.close();
    this.dialog.remove();
    this.life.abort();
  }

  /** Does some work, and shows in the sheet why it failed if it does. */
  async attempt(work: Action): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.show(element("p", { className: "problem", role: "alert" }, icon("warning"), sentence(error)));
    }
  }
}

export function askFirst(question: string, consequence: string, verb: string, action: Action): void {
  const proceed = () =>
    sheet.attempt(async () => {
      await action();
      sheet.close();
    });
  const cancel = Object.assign(
    button("Cancel", () => sheet.close()),
    { autofocus: true },
  );
  const choices = div("row", cancel, button(verb, proceed, "danger"));
  const sheet: Sheet = new Sheet(question, element("p", {}, consequence), choices);
}

/** A labelled bar, which runs to and fro until it is given a fraction. */
export class Meter {
  private readonly label = element("p", { role: "status" });
  private readonly bar = element("progress", { ariaLabel: "Progress" });
  private readonly detail = element("p", { className: "quiet" });
  readonly element = div("meter", div("meter-text", this.label, this.detail), this.bar);

  constructor(label: string) {
    this.label.append(label);
  }

  set(fraction: number | null, detail = ""): void {
    if (fraction === null) this.bar.removeAttribute("value");
    else this.bar.value = fraction;
    this.detail.textContent = detail;
  }
}
