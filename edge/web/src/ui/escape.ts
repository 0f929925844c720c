/** Escape closes one thing at a time: the last that was opened. */

import { onAbort } from "../time.ts";

const open: (() => unknown)[] = [];

export function onEscape(signal: AbortSignal, close: () => unknown): void {
  open.push(close);
  onAbort(signal, () => open.splice(open.indexOf(close), 1));
}

addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing || !open.length) return;
  event.preventDefault(); // the browser would close a dialog as well
  if (!event.repeat) open.at(-1)?.();
});
