// Decodes a saved stream, in uneven pieces, and prints its last state as JSON.

import { readFileSync } from "node:fs";
import { StreamDecoder } from "../../../edge/web/src/stream.ts";

function replay(bytes: Uint8Array) {
  const [decoder, rows, status] = [new StreamDecoder(), new Map<number, number[]>(), {}];
  let awaited = 0;
  for (let start = 0, size = 1; start < bytes.length; start += size, size = (size * 7) % 5003) {
    for (const message of decoder.push(bytes.subarray(start, start + size))) {
      if (message.kind === "status") Object.assign(status, message.status);
      else if (message.kind === "snapshot") rows.clear();
      else {
        const { count, ids, positions, logScales, quaternions, rgba, harmonics } = message.splats;
        const row = (array: Float32Array, at: number) => [
          ...array.subarray((array.length / count) * at, (array.length / count) * (at + 1)),
        ];
        for (const id of message.removed) rows.delete(id);
        for (const [at, id] of ids.entries()) {
          rows.set(id, [positions, logScales, quaternions, rgba, harmonics].flatMap((array) => row(array, at)));
        }
        awaited = message.awaited;
      }
    }
  }
  const ids = [...rows.keys()].sort((a, b) => a - b);
  return { status, awaited, ids, rows: ids.map((id) => rows.get(id)) };
}

try {
  console.log(JSON.stringify(replay(readFileSync(process.argv[2]))));
} catch (error) {
  console.log(JSON.stringify({ error: String(error) }));
}
