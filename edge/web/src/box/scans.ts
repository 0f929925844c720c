/** The box's scans, as docs/http.md describes them. */

import { request, type Transferred, upload } from "./http.ts";

export type Triple = [number, number, number];
export type State = "live" | "finishing" | "done" | "interrupted" | "failed";

/** In scene.ply's axes and units. */
export interface Bounds {
  min: Triple;
  max: Triple;
}

/** A camera's place, and what it looks at, in scene.ply's axes and units. */
export interface SavedView {
  position: Triple;
  target: Triple;
}

export interface Scan {
  id: string;
  name: string;
  state: State;
  created: string;
  counts: { frames: number; posed: number; keyframes: number; splats: number };
  warnings: string[];
  problem: string | null;
  /** Metres per scene unit. Until it is set, a unit is a guessed metre. */
  scale: number | null;
  crop: Bounds | null;
  view: SavedView | null;
  /** What the walk circled. It comes in the stream. */
  subject?: Bounds | null;
  read_only: boolean;
}

export function isRunning(state: State | undefined): boolean {
  return state === "live" || state === "finishing";
}

export function scanPath(id: string, rest = ""): string {
  return `/api/scans/${encodeURIComponent(id)}${rest}`;
}

export async function listScans(signal: AbortSignal): Promise<Scan[]> {
  return (await request("/api/scans", { signal })).json();
}

export async function getScan(id: string, signal: AbortSignal): Promise<Scan> {
  return (await request(scanPath(id), { signal })).json();
}

export async function changeScan(
  id: string,
  change: Partial<Pick<Scan, "name" | "scale" | "crop" | "view">>,
): Promise<void> {
  const headers = { "Content-Type": "application/json" };
  await request(scanPath(id), { method: "PATCH", headers, body: JSON.stringify(change) });
}

export async function deleteScan(id: string): Promise<void> {
  await request(scanPath(id), { method: "DELETE" });
}

export async function finishScan(id: string): Promise<void> {
  await request(`/whip/${encodeURIComponent(id)}`, { method: "DELETE" });
}

export async function refineScan(id: string): Promise<void> {
  await request(scanPath(id, "/refine"), { method: "POST" });
}

/** Gives the new scan's id. */
export async function uploadScan(files: File[], signal: AbortSignal, progress: Transferred): Promise<string> {
  const form = new FormData();
  for (const file of files) form.append("files", file);
  return JSON.parse(await upload("/api/uploads", form, signal, progress)).id;
}
