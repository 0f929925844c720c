/** Dialogs: sheets that rise from the bottom of a phone, and sit in the middle of a larger screen. */

import { type Action, button, iconButton } from "./buttons.ts";
import { type Child, div, element, fill } from "./dom.ts";
import { DOUBLE_TAP_MS } from "./double-tap.ts";
import { onEscape } from "./escape.ts";
import { icon } from "./icons.ts";
import { sentence } from "./toast.ts";

export class Sheet {
  private readonly body = div("sheet-body");
  private readonly problem = element("p", { className: "problem", role: "alert", hidden: true });
  private readonly life = new AbortController();
  private readonly dialog: HTMLDialogElement;
  /** Set while closing would lose work. */
  private ask: (() => void) | null = null;
  /** Aborts when the sheet closes, by whatever means. */
  readonly closed = this.life.signal;

  constructor(title: string, ...content: Child[]) {
    const dismiss = () => (this.ask ? this.ask() : this.close());
    const header = element("header", {}, element("h2", {}, title), iconButton("Close", "close", dismiss));
    this.dialog = element("dialog", { ariaLabel: title }, div("sheet", header, this.body, this.problem));
    // Android's Back closes a dialog by itself, and cannot always be refused.
    this.dialog.onclose = () => {
      if (this.ask) this.dialog.showModal();
      dismiss();
    };
    // A drag that selects text and ends outside is a click on the dialog too.
    let pressedBeside = false;
    this.dialog.onpointerdown = ({ target }) => {
      pressedBeside = target === this.dialog;
    };
    this.dialog.onclick = ({ target }) => {
      if (target === this.dialog && pressedBeside) dismiss();
    };
    onEscape(this.closed, dismiss);
    addEventListener("hashchange", () => this.ask || this.close(), { signal: this.closed });
    addEventListener("beforeunload", (event) => this.ask && event.preventDefault(), { signal: this.closed });
    fill(this.body, ...content);
    document.body.append(this.dialog);
    this.dialog.showModal();
  }

  show(...content: Child[]): void {
    this.problem.hidden = true;
    fill(this.body, ...content);
  }

  /** Until the work under way ends, closing the sheet or the page asks first, and Back leaves the sheet open. */
  guard(question: string, consequence: string, verb: string): void {
    this.ask = () => {
      const asking = askFirst(question, consequence, verb, () => this.close(), "Go on");
      this.closed.addEventListener("abort", () => asking.close(), { signal: asking.closed });
    };
  }

  close(): void {
    this.ask = null;
    this.dialog.close();
    this.dialog.remove();
    this.life.abort();
  }

  /** Does some work. If that fails the sheet says why, and keeps what the user typed or chose. */
  async attempt(work: Action): Promise<void> {
    const before = [...this.body.children].filter((child) => !child.matches(".meter"));
    this.problem.hidden = true;
    try {
      await work();
    } catch (error) {
      if (before.length !== this.body.children.length || before.some((child) => !child.isConnected))
        fill(this.body, ...before);
      fill(this.problem, icon("warning"), sentence(error));
      this.problem.hidden = false;
      this.problem.scrollIntoView({ block: "nearest" });
    }
    this.ask = null;
  }
}

export function askFirst(question: string, consequence: string, verb: string, action: Action, no = "Cancel"): Sheet {
  const proceed = () =>
    sheet.attempt(async () => {
      await action();
      sheet.close();
    });
  const cancel = button(no, () => sheet.close());
  const confirm = button(verb, proceed, "danger");
  cancel.autofocus = true;
  // Nobody has read the question yet.
  confirm.disabled = true;
  setTimeout(() => confirm.removeAttribute("disabled"), DOUBLE_TAP_MS);
  const sheet: Sheet = new Sheet(question, element("p", {}, consequence), div("row", cancel, confirm));
  return sheet;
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
