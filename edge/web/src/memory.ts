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
