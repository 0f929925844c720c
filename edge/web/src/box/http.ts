/** Requests to the box. Every failure becomes a sentence for the user. */

import { sleep, within } from "../time.ts";
import { authorization, judgeToken } from "./token.ts";

const UNREACHABLE = "The box does not answer. Check that it is running, and that this device is on the same Wi-Fi.";
const [SLOW_MS, PING_MS] = [3000, 6000];

export class BoxError extends Error {
  /** The HTTP status, or 0 when nothing came back. */
  readonly status: number;

  constructor(status: number, body = "") {
    super(status ? explanation(status, body) : UNREACHABLE);
    this.status = status;
    if (status === 401) dispatchEvent(new Event("unauthorized"));
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof BoxError && statuses.includes(error.status);
}

function explanation(status: number, body: string): string {
  try {
    const text: string = JSON.parse(body).error;
    return text[0].toUpperCase() + text.slice(1);
  } catch {
    return `The box answered with error ${status}. Its log may say why.`;
  }
}

function unanswered(error: unknown): never {
  throw error instanceof DOMException && error.name === "AbortError" ? error : new BoxError(0);
}

/** For a long answer, which is read as it comes. */
export async function openStream(path: string, init: RequestInit = {}): Promise<Response> {
  const sent = authorization();
  const response = await fetch(path, { ...init, headers: { ...init.headers, Authorization: sent } }).catch(unanswered);
  judgeToken(sent, response.status !== 401);
  if (response.status === 401 && sent !== authorization()) return openStream(path, init);
  if (!response.ok) throw new BoxError(response.status, await response.text().catch(unanswered));
  return response;
}

/** Waits for as long as the box works on it. Where packets vanish, fetch alone would wait for minutes. */
export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const life = init.signal ? within(init.signal) : new AbortController();
  let silent = false;
  const watch = async () => {
    while (!silent) {
      await sleep(SLOW_MS, life.signal);
      if (life.signal.aborted) return;
      silent = !(await answers());
    }
    life.abort();
  };
  void watch();
  try {
    const response = await openStream(path, { ...init, signal: life.signal });
    const body = await response.blob().catch(unanswered);
    return new Response(body.size ? body : null, response);
  } catch (error) {
    throw silent ? new BoxError(0) : error;
  } finally {
    life.abort();
  }
}

function answers(): Promise<boolean> {
  const ping = fetch("/whip", { headers: { Authorization: authorization() }, signal: AbortSignal.timeout(PING_MS) });
  return ping.then(Boolean, () => false);
}

/** Safari cannot iterate over a body by itself. */
export async function* chunks(response: Response): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  const reader = response.body?.getReader();
  while (reader) {
    const { done, value } = await reader.read().catch(unanswered);
    if (done) return;
    yield value;
  }
}

export type Transferred = (bytes: number, total: number | null) => void;

export async function download(path: string, signal: AbortSignal, progress?: Transferred): Promise<Blob> {
  const response = await openStream(path, { signal });
  const total = Number(response.headers.get("Content-Length")) || null;
  let bytes = 0;
  const counting = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, onward) {
      bytes += chunk.length;
      progress?.(bytes, total);
      onward.enqueue(chunk);
    },
  });
  // A scene can be half a gigabyte. This way the browser holds it, on disk if need be, and the page does not.
  const counted = new Response(response.body?.pipeThrough(counting), { headers: response.headers });
  return counted.blob().catch(unanswered);
}

/** Gives the answer's text. Unlike fetch, XMLHttpRequest tells how an upload is going. */
export function upload(path: string, form: FormData, signal: AbortSignal, progress: Transferred): Promise<string> {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.open("POST", path);
    sending.setRequestHeader("Authorization", authorization());
    sending.upload.onprogress = (event) => progress(event.loaded, event.total);
    sending.onloadend = () => {
      if (signal.aborted) reject(signal.reason);
      else if (sending.status === 201) resolve(sending.responseText);
      else reject(new BoxError(sending.status, sending.responseText));
    };
    signal.addEventListener("abort", () => sending.abort());
    sending.send(form);
  });
}
