/** Holds pictures of the walk until the box has that stretch, and sends those that the video did not bring. */

import { hasStatus, request } from "../box/http.ts";
import { type Triple, whipPath } from "../box/scans.ts";

export const HOLD_EVERY_MS = 125;
/** As long as the box waits for a sender. */
export const HOLD_MINUTES = 3;
const MAX_HELD = (HOLD_MINUTES * 60_000) / HOLD_EVERY_MS;
/** Video takes less than this to reach the box. */
const OVERDUE_MS = 700;
/** Most pictures are never needed, so they are compressed only at this age. */
const RAW_MS = 1500;
const JPEG = { type: "image/jpeg", quality: 0.88 };
const MAX_LONG_SIDE = 1920;
const ANSWER_MS = 4000;
/** A slower answer says too little about the box's clock. */
const QUICK_ANSWER_MS = 250;

/** Times are in seconds, by the scan's clock, and null before its first frame. */
export interface Receipt {
  seconds: number | null;
  /** The box has the walk up to here. */
  reached: number | null;
  video: boolean;
}

interface Held {
  /** By performance.now. */
  at: number;
  up?: Triple;
  picture: OffscreenCanvas | Promise<Blob>;
}

export class Holder {
  private readonly held: Held[] = [];
  private readonly spare: OffscreenCanvas[] = [];
  /** When the scan's clock showed zero. */
  private origin: number | null = null;
  private answeredAt = 0;

  constructor(
    private readonly scan: string,
    private readonly sender: string,
  ) {}

  /** The scan's clock. */
  get seconds(): number {
    return this.origin === null ? 0 : (performance.now() - this.origin) / 1000;
  }

  /** How much of the walk only this page has. */
  get heldSeconds(): number {
    return (this.held.length * HOLD_EVERY_MS) / 1000;
  }

  /** Whether the box's last answer showed that it lacks a picture from before that time. */
  owes(before = Infinity): boolean {
    return this.held.length > 0 && this.held[0].at < Math.min(before, this.answeredAt - OVERDUE_MS);
  }

  hold(camera: HTMLVideoElement, up?: Triple): void {
    const at = performance.now();
    for (const frame of this.held) if (at - frame.at > RAW_MS) void this.compressed(frame);
    // Safari has OffscreenCanvas from 16.4.
    if (!camera.videoWidth || this.held.length >= MAX_HELD || !window.OffscreenCanvas) return;
    const shrink = Math.min(1, MAX_LONG_SIDE / Math.max(camera.videoWidth, camera.videoHeight));
    const [width, height] = [camera.videoWidth, camera.videoHeight].map((side) => Math.round(side * shrink));
    const spare = this.spare.pop();
    const picture = spare?.width === width && spare.height === height ? spare : new OffscreenCanvas(width, height);
    picture.getContext("2d")?.drawImage(camera, 0, 0, width, height);
    this.held.push({ at, up, picture });
  }

  /** Asks how far the box has got, and sends along the oldest picture that it lacks. */
  async exchange(): Promise<Receipt> {
    const query = new URLSearchParams({ sender: this.sender });
    if (this.origin === null || !this.owes()) return this.ask(query);
    const [owed] = this.held;
    query.set("seconds", String((owed.at - this.origin) / 1000));
    if (owed.up) query.set("up", owed.up.join());
    const body = await this.compressed(owed).catch(() => new Blob());
    try {
      const receipt = await this.ask(query, { method: "POST", body });
      this.forget(owed);
      return receipt;
    } catch (error) {
      if (hasStatus(error, 400, 413, 415)) this.forget(owed); // one bad picture must not hold up the rest
      throw error;
    }
  }

  private async ask(query: URLSearchParams, init: RequestInit = {}): Promise<Receipt> {
    const [askedAt, signal] = [performance.now(), AbortSignal.timeout(ANSWER_MS)];
    const receipt = await (await request(`${whipPath(this.scan)}/frames?${query}`, { ...init, signal })).json();
    this.take(receipt, askedAt);
    return receipt;
  }

  private forget(oldest: Held): void {
    if (this.held[0] === oldest) this.held.shift();
  }

  private take({ seconds, reached }: Receipt, askedAt: number): void {
    const now = performance.now();
    if (seconds !== null && (this.origin === null || now - askedAt < QUICK_ANSWER_MS)) {
      this.origin = (askedAt + now) / 2 - seconds * 1000;
    }
    this.answeredAt = askedAt;
    const settled = this.origin === null || reached === null ? Infinity : this.origin + reached * 1000;
    while (this.held.length && this.held[0].at <= settled) this.recycle(this.held.shift());
  }

  private compressed(frame: Held): Promise<Blob> {
    if (frame.picture instanceof Promise) return frame.picture;
    const blob = frame.picture.convertToBlob(JPEG);
    this.recycle(frame);
    frame.picture = blob;
    return blob;
  }

  private recycle(frame?: Held): void {
    if (frame && !(frame.picture instanceof Promise)) this.spare.push(frame.picture);
  }
}
