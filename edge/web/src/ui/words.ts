import type { State } from "../box/scans.ts";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function splatCount(count: number): string {
  return `${COMPACT.format(count).replace("K", "k")} splats`;
}

export function clock(seconds: number): string {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

export function timeLeft(seconds: number): string {
  if (seconds < 5) return "Almost done";
  return seconds < 90 ? `About ${Math.round(seconds / 5) * 5} s left` : `About ${Math.round(seconds / 60)} min left`;
}

export function megabytes(bytes: number): string {
  return `${(bytes / 1e6).toFixed(1)} MB`;
}

export function date(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export const STATE_NAMES: Record<State, string> = {
  live: "Live",
  finishing: "Processing",
  done: "Done",
  interrupted: "Interrupted",
  failed: "Failed",
};

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function placeInLine(ahead: number): string {
  return ahead === 1 ? "Next in line" : `Number ${ahead + 1} in line`;
}

export function diskSize(bytes: number): string {
  return bytes < 1e9 ? megabytes(bytes) : `${(bytes / 1e9).toFixed(1)} GB`;
}
