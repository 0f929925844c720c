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

export interface Progress {
  purpose?: "scan" | "add" | "improve";
  /** Scans that the box will do before this one. */
  ahead?: number;
}

/** In bytes. */
export interface DiskUse {
  total: number;
  footage: number;
  free: number;
}

export interface Scan {
  id: string;
  name: string;
  state: State;
  created: string;
  /** When it last became done. It has a scene from then on. */
  finished: string | null;
  clips: { kind: "upload" | "live" | "file"; dropped: boolean }[];
  progress: Progress | null;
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

export function hasFootage({ clips }: Scan): boolean {
  return clips.some((clip) => !clip.dropped);
}

export function whipPath(id: string): string {
  return `/whip/${encodeURIComponent(id)}`;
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
  await request(whipPath(id), { method: "DELETE" });
}

export async function refineScan(id: string): Promise<void> {
  await request(scanPath(id, "/refine"), { method: "POST" });
}

/** Ends the work on a scan, which keeps the scene that it had. */
export async function cancelWork(id: string): Promise<void> {
  await request(scanPath(id, "/refine"), { method: "DELETE" });
}

export async function getDiskUse(id: string, signal: AbortSignal): Promise<DiskUse> {
  return (await request(scanPath(id, "/disk"), { signal })).json();
}

export async function dropFootage(id: string): Promise<void> {
  await request(scanPath(id, "/footage"), { method: "DELETE" });
}

/** Into a new scan, or the one named. Gives its id. */
export async function uploadFootage(
  files: File[],
  addTo: string | undefined,
  signal: AbortSignal,
  progress: Transferred,
): Promise<string> {
  const form = new FormData();
  for (const file of files) form.append("files", file);
  return JSON.parse(await upload(addTo ? scanPath(addTo, "/footage") : "/api/uploads", form, signal, progress)).id;
}
