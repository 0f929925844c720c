// Decodes the splat stream that docs/stream.md describes. Its ids are rows of the viewer's buffers.

import { BatchDecoder, NOTHING, type Splats, splatsIn } from "./stream-batch.ts";

export type { Splats };

/** x, y, z, qx, qy, qz, qw: world from camera. */
export type Pose = [number, number, number, number, number, number, number];

/** Absent keys keep their last value. */
export interface Status {
  state?: "live" | "finishing" | "done" | "interrupted" | "failed";
  splats?: number;
  frames?: number;
  posed?: number;
  advice?: string | null;
  last_keyframe?: number | null;
  pose?: Pose | null;
  camera?: { width: number; height: number; focal: number };
  up?: [number, number, number];
  path?: Pose[];
  fraction?: number;
  seconds_left?: number | null;
  problem?: string | null;
}

export type Message =
  | { kind: "status"; status: Status }
  /** Forget every splat: `count` follow. If it `repeats`, they are the same scene, further on. */
  | { kind: "snapshot"; count: number; degree: number; repeats: boolean }
  /** Hide the rows in `removed`, then write `splats`. `awaited` more will complete the snapshot; 0 in an update. */
  | { kind: "splats"; removed: Int32Array; splats: Splats; awaited: number };

const [HELLO, STATUS, SNAPSHOT, PART, UPDATE] = [0, 1, 2, 3, 4];
const GREETING = "walksplat stream 1\n";
const LENGTH_BYTES = 4;
const MAX_MESSAGE_BYTES = 1 << 24;

export class StreamDecoder {
  private readonly batches = new BatchDecoder();
  private readonly prefix = new Uint8Array(LENGTH_BYTES);
  private target = this.prefix; // a length, then the message that it announces
  private filled = 0;
  private greeted = false;
  private awaited = 0;
  private room = 0;
  private readonly limit: number;

  /** Once a snapshot has given `limit` splats, its other parts come out empty, and cost no time. */
  constructor(limit = Infinity) {
    this.limit = limit;
  }

  /** Takes bytes, cut anywhere, and returns the messages that they complete. Throws if the stream is damaged. */
  push(bytes: Uint8Array): Message[] {
    const messages: Message[] = [];
    for (let start = 0; start < bytes.length; ) {
      const piece = bytes.subarray(start, start + this.target.length - this.filled);
      this.target.set(piece, this.filled);
      start += piece.length;
      this.filled += piece.length;
      if (this.filled < this.target.length) break;
      this.filled = 0;
      if (this.target === this.prefix) {
        const length = new DataView(this.prefix.buffer).getUint32(0, true);
        if (length < 1 || length > MAX_MESSAGE_BYTES) throw new Error("The splat stream is damaged.");
        this.target = new Uint8Array(length);
      } else {
        const message = this.decode(this.target[0], this.target.subarray(1));
        if (message) messages.push(message);
        this.target = this.prefix;
      }
    }
    return messages;
  }

  private decode(kind: number, body: Uint8Array): Message | undefined {
    if (!this.greeted) {
      this.greeted = kind === HELLO && String.fromCharCode(...body.subarray(0, GREETING.length)) === GREETING;
      if (!this.greeted) throw new Error("This is not a walksplat stream, or it is from a later version.");
    } else if (kind === STATUS) {
      return { kind: "status", status: JSON.parse(new TextDecoder().decode(body)) };
    } else if (kind === SNAPSHOT) {
      const header = new DataView(body.buffer, body.byteOffset, body.length);
      this.awaited = header.getUint32(0, true);
      this.room = this.limit;
      return { kind: "snapshot", count: this.awaited, degree: header.getUint8(4), repeats: header.getUint8(5) > 0 };
    } else if (kind === PART && this.room <= 0) {
      this.awaited -= splatsIn(body);
      return { kind: "splats", ...NOTHING, awaited: this.awaited };
    } else if (kind === PART || kind === UPDATE) {
      const { removed, splats } = this.batches.decode(body);
      if (kind === PART) {
        this.awaited -= splats.count;
        this.room -= splats.count;
      }
      return { kind: "splats", removed, splats, awaited: this.awaited };
    }
    return undefined;
  }
}
