/** Each screen has an address, so that Back and reloading work. */

export const LIBRARY = "#";
export const NEW_SCAN = "#capture";

export function viewerOf(id: string): string {
  return `#scan=${encodeURIComponent(id)}`;
}

export function captureOf(id: string): string {
  return `#capture=${encodeURIComponent(id)}`;
}

export function additionTo(id: string): string {
  return `#add=${encodeURIComponent(id)}`;
}

/** Opens that screen anew, even if it is showing. */
export function goAfresh(address: string): void {
  if (location.hash === address) reopen();
  else go(address);
}

export function go(address: string): void {
  location.hash = address;
}

/** Goes there in place of this screen, which Back then skips. */
export function goInstead(address: string): void {
  history.replaceState(null, "", address);
  reopen();
}

export function reopen(): void {
  dispatchEvent(new Event("hashchange"));
}
