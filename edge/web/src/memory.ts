/** What this browser keeps between visits. Where storage is blocked, it lasts as long as the page. */

type Key = "token" | "lens" | "unit" | `hinted-${string}`;

const kept = new Map<Key, string>();

export function recall(key: Key): string | null {
  try {
    return kept.get(key) ?? localStorage.getItem(`walksplat.${key}`);
  } catch {
    return null;
  }
}

export function remember(key: Key, value: string): void {
  kept.set(key, value);
  try {
    localStorage.setItem(`walksplat.${key}`, value);
  } catch {}
}

let sender = "";

/** What this page calls itself to the box. It outlasts a reload, but a copy of the tab gets a name of its own. */
export function senderName(): string {
  if (sender) return sender;
  sender = crypto.getRandomValues(new Uint32Array(2)).join("-");
  try {
    sender = sessionStorage.getItem("walksplat.sender") ?? sender;
    sessionStorage.removeItem("walksplat.sender");
    addEventListener("pagehide", () => sessionStorage.setItem("walksplat.sender", sender));
  } catch {}
  return sender;
}
