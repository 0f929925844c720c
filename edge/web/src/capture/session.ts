/** Keeps the camera flowing into one scan, through network cuts, dropped connections and locked screens. */

import { BoxError, hasStatus } from "../box/http.ts";
import { cancelWork, deleteScan, type Triple } from "../box/scans.ts";
import { senderName } from "../memory.ts";
import { onAbort, repeat, sleep, within } from "../time.ts";
import { CameraError, openCamera, release } from "./camera.ts";
import { watchGravity } from "./gravity.ts";
import { HOLD_EVERY_MS, Holder } from "./holding.ts";
import { Uplink, type Wish } from "./uplink.ts";

const CHECK_MS = 500;
const JUDGE_MS = 100;
const RECEIPT_MS = 300;
const GRAVITY_MS = 100;
/** No receipt for this long is a network cut. */
const CUT_MS = 1500;
/** No video for this long has a cause worth naming. */
const BLOCKED_MS = 5000;
const SILENT_RETRY_MS = 8000;
const BROKEN_RETRY_MS = 1000;
const SHORT_BACKLOG_SECONDS = 2;

/**
 * Waiting: connected, but the box takes no frames yet. Blocked: never connected. Cut: the box does not answer.
 * Stalled: it answers, but the video has stopped. Behind: the frames of a cut are still being sent.
 */
export type Link = "connecting" | "waiting" | "sending" | "blocked" | "cut" | "stalled" | "behind" | "noCamera";

export interface SessionListener {
  /** For "noCamera", with the cause if that is known. */
  link(link: Link, cause?: string): void;
  starved(starved: boolean): void;
  /** The box has closed the scan, or given it to another device. */
  ended(refusal: BoxError): void;
}

export class Session {
  private readonly sender = senderName();
  private holder?: Holder;
  private stream!: MediaStream;
  private uplink!: Uplink;
  private connection?: AbortController;
  private up?: Triple;
  private cameraTrouble?: string;
  private videoArrives = false;
  private everSent = false;
  private began = 0;
  private lastTry = 0;
  private lastReceipt = 0;
  /** When the video last flowed, or could not have. */
  private lastExcused = 0;

  constructor(
    private readonly camera: HTMLVideoElement,
    private readonly listener: SessionListener,
    private readonly signal: AbortSignal,
  ) {}

  get seconds(): number {
    return this.holder?.seconds ?? 0;
  }

  /** Seconds of the walk that the box lacks, if they are more than the video under way. */
  get unsent(): number {
    const seconds = this.holder?.heldSeconds ?? 0;
    return seconds > SHORT_BACKLOG_SECONDS ? seconds : 0;
  }

  /** Gives the scan's id. */
  async start(wish: Wish): Promise<string> {
    await this.film();
    const scan = await this.connect(wish);
    // Left behind, the new walk would keep the box busy.
    if (this.signal.aborted && !wish.scan) await (wish.add ? cancelWork : deleteScan)(scan);
    this.signal.throwIfAborted();
    this.began = this.lastReceipt = this.lastExcused = performance.now();
    const holder = new Holder(scan, this.sender);
    this.holder = holder;
    this.sendSensors();
    const every = (milliseconds: number, work: () => Promise<void> | void) =>
      void repeat(milliseconds, this.signal, async () => work()?.catch((error) => this.failed(error)));
    every(HOLD_EVERY_MS, () => void (this.filming && !document.hidden && holder.hold(this.camera, this.up)));
    every(RECEIPT_MS, () => this.settleUp(holder));
    every(JUDGE_MS, () => this.listener.link(this.link, this.cameraTrouble));
    every(CHECK_MS, () => this.mend(scan));
    return scan;
  }

  /** Returns once the box has all that was filmed until now. Throws if the box is out of reach. */
  async flush(): Promise<void> {
    const now = performance.now();
    while (this.lastReceipt < now || this.holder?.owes(now)) {
      if (performance.now() - Math.max(now, this.lastReceipt) > BLOCKED_MS) throw new BoxError(0);
      await sleep(JUDGE_MS, this.signal);
      this.signal.throwIfAborted();
    }
  }

  private get track(): MediaStreamTrack {
    return this.stream.getVideoTracks()[0];
  }

  /** When another app takes the camera, Android ends the track and iOS mutes it. */
  private get filming(): boolean {
    return this.track.readyState === "live" && !this.track.muted;
  }

  private get link(): Link {
    const now = performance.now();
    if (!this.filming) return "noCamera";
    if (now - this.lastReceipt > CUT_MS) return "cut";
    if (this.unsent) return "behind";
    if (this.videoArrives) return "sending";
    if (this.everSent) return "stalled";
    if (this.uplink.state === "connected") return "waiting";
    return now - this.began > BLOCKED_MS ? "blocked" : "connecting";
  }

  private async film(): Promise<void> {
    const stream = await openCamera();
    onAbort(this.signal, () => release(stream));
    this.signal.throwIfAborted();
    this.stream = this.camera.srcObject = stream;
    this.cameraTrouble = undefined;
  }

  private async connect(wish: Wish): Promise<string> {
    this.connection?.abort();
    const connection = within(this.signal);
    this.connection = connection;
    this.uplink = new Uplink(this.track, connection.signal);
    try {
      return await this.uplink.connect({ ...wish, sender: this.sender });
    } catch (error) {
      connection.abort();
      throw error;
    } finally {
      this.lastTry = performance.now();
    }
  }

  private async settleUp(holder: Holder): Promise<void> {
    do {
      this.videoArrives = (await holder.exchange()).video;
      this.everSent ||= this.videoArrives;
      this.lastReceipt = performance.now();
    } while (holder.owes() && !this.signal.aborted);
  }

  /** A connection outlives a short cut, so a new one is made only if the box answers and still gets no video. */
  private async mend(scan: string): Promise<void> {
    const now = performance.now();
    const open = this.track.readyState === "live";
    const broken = !open || ["failed", "closed"].includes(this.uplink.state);
    const excused = document.hidden || now - this.lastReceipt > CUT_MS || (open && this.track.muted);
    if (excused || (this.videoArrives && !broken)) {
      this.lastExcused = now;
      if (!excused) this.listener.starved(await this.uplink.isStarved());
      return;
    }
    if (
      broken ? now - this.lastTry < BROKEN_RETRY_MS : now - Math.max(this.lastTry, this.lastExcused) < SILENT_RETRY_MS
    )
      return;
    this.lastTry = now;
    if (!open) await this.film();
    await this.connect({ scan });
  }

  /** Any other failure is worth another try. */
  private failed(error: unknown): void {
    if (error instanceof CameraError) this.cameraTrouble = error.message;
    if (hasStatus(error, 404, 409, 423) && !this.signal.aborted) this.listener.ended(error as BoxError);
  }

  private sendSensors(): void {
    const facesUser = () => this.track.getSettings().facingMode === "user";
    watchGravity(this.signal, facesUser, (reading) => {
      this.up = reading;
    });
    // A hidden page or a muted camera sends black pictures.
    const tellVisibility = () => this.uplink.tell({ type: "visibility", hidden: document.hidden || !this.filming });
    document.addEventListener("visibilitychange", tellVisibility, { signal: this.signal });
    void repeat(CHECK_MS, this.signal, tellVisibility);
    void repeat(GRAVITY_MS, this.signal, () => this.up && this.uplink.tell({ type: "gravity", up: this.up }));
  }
}
