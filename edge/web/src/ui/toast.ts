import { div } from "./dom.ts";

const SHOWN_MS = 6000;

export function toast(text: string): void {
  const note = div("toast", text);
  document.getElementById("toasts")?.replaceChildren(note);
  setTimeout(() => note.remove(), SHOWN_MS);
}

export function sentence(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Work that the user walked away from is no failure. */
export function report(error: unknown): void {
  if (!(error instanceof DOMException && error.name === "AbortError")) toast(sentence(error));
}
