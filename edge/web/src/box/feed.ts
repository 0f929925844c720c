/** Follows a scan's stream to its end, joining again whenever it breaks. */

import type { Layout } from "../moving/layout.ts";
import { MAX_SPLATS } from "../scene/streamed.ts";
import { type Message, StreamDecoder, type Status as StreamStatus } from "../stream.ts";
import { sleep, within } from "../time.ts";
import { chunks, hasStatus, openStream } from "./http.ts";
import { type Bounds, isRunning, type Progress, scanPath, type Triple } from "./scans.ts";

const RETRY_MS = 1000;
/** The box sends keep-alives, so this much silence is a dead connection. */
const SILENCE_MS = 15_000;

export interface Coverage {
  /** The point that the walk circles, if it does. */
  subject: Triple | null;
  north: Triple;
  /** The downward angles between the levels, in degrees. */
  levels: number[];
  /** By level, then by side. */
  cells: number[][];
}

export interface Status extends StreamStatus, Progress {
  /** The phone is in a part of the walk that has not joined the scene. */
  apart?: boolean;
  segments?: number;
  coverage?: Coverage;
  /** Whether frames are reaching the box. */
  video?: boolean;
  subject?: Bounds | null;
  layout?: Layout | null;
}

export interface FeedListener {
  /** Everything said so far. */
  status(status: Status): void;
  splats(message: Exclude<Message, { kind: "status" }>): void;
  connected(connected: boolean): void;
}

/** Throws if the box refuses the stream. */
export async function followScan(id: string, listener: FeedListener, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      if (!isRunning((await readStream(id, listener, signal)).state)) return;
    } catch (error) {
      if (signal.aborted) return;
      if (!hasStatus(error, 0) && !(error instanceof DOMException)) throw error;
      listener.connected(false);
    }
    await sleep(RETRY_MS, signal);
  }
}

async function readStream(id: string, listener: FeedListener, signal: AbortSignal): Promise<Status> {
  const connection = within(signal);
  const decoder = new StreamDecoder(MAX_SPLATS);
  let status: Status = {};
  let watchdog: number | undefined;
  try {
    const response = await openStream(scanPath(id, "/stream"), { signal: connection.signal });
    listener.connected(true);
    for await (const chunk of chunks(response)) {
      for (const message of decoder.push(chunk)) {
        if (signal.aborted) break;
        if (message.kind !== "status") listener.splats(message);
        else {
          status = { ...status, ...message.status };
          listener.status(status);
        }
      }
      clearTimeout(watchdog);
      watchdog = setTimeout(() => connection.abort(), SILENCE_MS);
    }
    return status;
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}
