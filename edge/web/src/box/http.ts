/** Requests to the box. Every failure becomes a sentence for the user. */

import { recall } from "../memory.ts";

const UNREACHABLE = "The box does not answer. Check that it is running, and that this device is on the same Wi-Fi.";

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

function authorization(): string {
  // A header cannot hold other characters, and no token does.
  return `Bearer ${(recall("token") ?? "").replace(/[^ -~]/g, "?")}`;
}

function unanswered(error: unknown): never {
  throw error instanceof DOMException && error.name === "AbortError" ? error : new BoxError(0);
}

export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { ...init.headers, Authorization: authorization() };
  const response = await fetch(path, { ...init, headers }).catch(unanswered);
  if (!response.ok) throw new BoxError(response.status, await response.text().catch(unanswered));
  return response;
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
  const response = await request(path, { signal });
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
