import { onAbort } from "../time.ts";

/** Keeps the screen on where the browser can. It drops the lock whenever the page is hidden. */
export function stayAwake(signal: AbortSignal): void {
  const hold = async () => {
    if (signal.aborted || document.hidden) return;
    const lock = await navigator.wakeLock?.request("screen").catch(() => null);
    onAbort(signal, () => lock?.release());
  };
  document.addEventListener("visibilitychange", hold, { signal });
  void hold();
}
