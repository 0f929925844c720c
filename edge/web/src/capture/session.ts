/** Keeps the camera flowing into one scan, through dropped connections and locked screens. */

import { hasStatus } from "../box/http.ts";
import { deleteScan, type Triple } from "../box/scans.ts";
import { onAbort, repeat, within } from "../time.ts";
import { stayAwake } from "./awake.ts";
import { openCamera, release } from "./camera.ts";
import { watchGravity } from "./gravity.ts";
import { Uplink } from "./uplink.ts";

const CHECK_MS = 500;
const GRAVITY_MS = 100;
/** No video for this long has a cause worth naming. */
const BLOCKED_MS = 5000;
const SILENT_RETRY_MS = 8000;
const BROKEN_RETRY_MS = 2000;

/** Waiting: connected, but the box takes no frames yet. Blocked: never connected. Lost: video flowed, and stopped. */
export type Link = "connecting" | "waiting" | "sending" | "blocked" | "lost";

export interface SessionListener {
  camera(stream: MediaStream): void;
  link(link: Link): void;
  starved(starved: boolean): void;
  /** The box has closed the scan. */
  ended(): void;
}

export class Session {
  /** The box's word on whether frames arrive. */
  videoArrives = true;
  private stream!: MediaStream;
  private uplink!: Uplink;
  private connection?: AbortController;
  private everSent = false;
  private lastTry = 0;
  private lastGood = 0;

  constructor(
    private readonly listener: SessionListener,
    private readonly signal: AbortSignal,
  ) {}

  /** Starts a scan or rejoins one, and gives its id. */
  async start(resumed: string | null): Promise<string> {
    await this.film();
    const scan = await this.connect(resumed);
    // Left behind, the new scan would keep the box busy.
    if (this.signal.aborted && !resumed) await deleteScan(scan);
    this.signal.throwIfAborted();
    this.lastGood = performance.now();
    stayAwake(this.signal);
    this.sendSensors();
    void repeat(CHECK_MS, this.signal, () => this.check(scan).catch((error) => this.failed(error)));
    return scan;
  }

  private get track(): MediaStreamTrack {
    return this.stream.getVideoTracks()[0];
  }

  private async film(): Promise<void> {
    const stream = await openCamera();
    onAbort(this.signal, () => release(stream));
    this.signal.throwIfAborted();
    this.stream = stream;
    this.listener.camera(stream);
  }

  private async connect(scan: string | null): Promise<string> {
    this.connection?.abort();
    const connection = within(this.signal);
    this.connection = connection;
    this.uplink = new Uplink(this.track, connection.signal);
    try {
      return await this.uplink.connect(scan, scan ? AbortSignal.timeout(SILENT_RETRY_MS) : undefined);
    } catch (error) {
      connection.abort();
      throw error;
    } finally {
      this.lastTry = performance.now();
    }
  }

  private async check(scan: string): Promise<void> {
    if (document.hidden) return;
    const now = performance.now();
    const filming = this.track.readyState === "live";
    if (filming && this.uplink.state === "connected" && (this.videoArrives || !this.everSent)) {
      this.everSent = this.videoArrives;
      this.lastGood = now;
      this.listener.link(this.videoArrives ? "sending" : "waiting");
      this.listener.starved(await this.uplink.isStarved());
      return;
    }
    if (this.everSent) this.listener.link("lost");
    else this.listener.link(now - this.lastGood > BLOCKED_MS ? "blocked" : "connecting");

    const broken = !filming || ["failed", "closed"].includes(this.uplink.state);
    const waited = broken ? now - this.lastTry : now - Math.max(this.lastTry, this.lastGood);
    if (waited < (broken ? BROKEN_RETRY_MS : SILENT_RETRY_MS)) return;
    if (!filming) await this.film();
    await this.connect(scan);
  }

  /** Any other failure is worth another try. */
  private failed(error: unknown): void {
    if (hasStatus(error, 404, 409) && !this.signal.aborted) this.listener.ended();
  }

  private sendSensors(): void {
    let up: Triple | undefined;
    const facesUser = () => this.track.getSettings().facingMode === "user";
    watchGravity(this.signal, facesUser, (reading) => {
      up = reading;
    });
    // A hidden page or a muted camera sends black pictures.
    const tellVisibility = () => this.uplink.tell({ type: "visibility", hidden: document.hidden || this.track.muted });
    document.addEventListener("visibilitychange", tellVisibility, { signal: this.signal });
    void repeat(CHECK_MS, this.signal, tellVisibility);
    void repeat(GRAVITY_MS, this.signal, () => up && this.uplink.tell({ type: "gravity", up }));
  }
}
