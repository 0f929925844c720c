/** Waiting that ends when a screen does. */

export function sleep(milliseconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", wake);
  });
}

/** Works now, and again after each pause. */
export async function repeat(milliseconds: number, signal: AbortSignal, work: () => unknown): Promise<void> {
  while (!signal.aborted) {
    await work();
    await sleep(milliseconds, signal);
  }
}

export function onAbort(signal: AbortSignal, tidy: () => void): void {
  if (signal.aborted) tidy();
  else signal.addEventListener("abort", tidy, { once: true });
}

/** Ends with its parent, or sooner. */
export function within(parent: AbortSignal): AbortController {
  const child = new AbortController();
  if (parent.aborted) child.abort();
  parent.addEventListener("abort", () => child.abort(), { signal: child.signal });
  return child;
}
