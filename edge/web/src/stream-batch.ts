// The body of a snapshot's part or of an update: ids to remove, then splats to set or to change.

import { decompress } from "fzstd";

/** In scene.ply's axes. Each array holds `count` rows, one after another. */
export interface Splats {
  count: number;
  ids: Int32Array;
  /** x, y, z */
  positions: Float32Array;
  /** The natural logarithms of the three standard deviations. */
  logScales: Float32Array;
  /** x, y, z, w, of unit length. */
  quaternions: Float32Array;
  /** sRGB red, green and blue, not clipped to 0..1, then opacity. */
  rgba: Float32Array;
  degree: number;
  /** The 0, 3, 8 or 15 higher coefficients, each as red, green, blue. */
  harmonics: Float32Array;
}

const HEADER_BYTES = 35;
const MAX_BATCH = 1 << 16;
const MAX_SPLATS = 1 << 24;
const MAX_CHANGING = 1 << 19;
const MAX_DEGREE = 3;
const MAX_WIDTH = 4;
const ID_COLUMNS = 2;
const ROW_COLUMNS = 14;
const RUNNING_COLUMNS = 9;
const BASIS_UNIT = 127;

/** A batch that changes nothing. */
export const NOTHING = {
  removed: new Int32Array(),
  splats: {
    count: 0,
    ids: new Int32Array(),
    ...restore([new Int32Array()], []),
    degree: 0,
    harmonics: new Float32Array(),
  },
};

export function splatsIn(body: Uint8Array): number {
  return new DataView(body.buffer, body.byteOffset, body.length).getUint32(4, true);
}

export class BatchDecoder {
  // The integers last sent under each id, for changes to add to. It takes memory only where it is written.
  private readonly held = new Int32Array(MAX_CHANGING * ROW_COLUMNS);

  decode(body: Uint8Array): { removed: Int32Array; splats: Splats } {
    const header = new DataView(body.buffer, body.byteOffset, body.length);
    const [removals, count, frameBytes] = [0, 4, 8].map((at) => header.getUint32(at, true));
    const [degree, components, relative] = [12, 13, 14].map((at) => header.getUint8(at));
    const steps = [15, 19, 23, 27].map((at) => header.getFloat32(at, true));
    const harmonicsStep = header.getFloat32(31, true);
    const patternLength = 3 * ((degree + 1) ** 2 - 1);
    const frameStart = HEADER_BYTES + components * patternLength;
    check(Math.max(removals, count) <= MAX_BATCH && removals + count <= body.length);
    check(
      degree <= (relative ? 0 : MAX_DEGREE) && components <= patternLength && frameStart + frameBytes <= body.length,
    );

    const lengths = [removals, ...new Array<number>(1 + ROW_COLUMNS + components).fill(count)];
    const frame = body.subarray(frameStart, frameStart + frameBytes);
    const [removed, ids, ...columns] = unpackColumns(frame, lengths, relative ? ID_COLUMNS : RUNNING_COLUMNS);
    const limit = relative ? MAX_CHANGING : MAX_SPLATS;
    check([removed, ids].every((some) => some.every((id) => id >= 0 && id < limit)));
    if (degree === 0) this.remember(ids, columns, relative > 0);

    const basis = new Int8Array(body.buffer, body.byteOffset + HEADER_BYTES, components * patternLength);
    const patterns = Float32Array.from(basis, (value) => (value * harmonicsStep) / BASIS_UNIT);
    const harmonics = mixPatterns(patterns, patternLength, columns.slice(ROW_COLUMNS), count);
    return { removed, splats: { count, ids, ...restore(columns, steps), degree, harmonics } };
  }

  /** Also turns relative columns into whole ones. */
  private remember(ids: Int32Array, columns: Int32Array[], relative: boolean): void {
    for (let row = 0; row < ids.length; row++) {
      if (ids[row] >= MAX_CHANGING) continue;
      for (let column = 0, at = ids[row] * ROW_COLUMNS; column < ROW_COLUMNS; column++, at++) {
        if (relative) columns[column][row] += this.held[at];
        this.held[at] = columns[column][row];
      }
    }
  }
}

function restore(columns: Int32Array[], [scaleStep, rotationStep, opacityStep, colourStep]: number[]) {
  const [levels, xs, ys, zs, greens, reds, blues, longest, middle, shortest, qx, qy, qz, logits] = columns;
  const count = levels.length;
  const positions = new Float32Array(3 * count);
  const logScales = new Float32Array(3 * count);
  const quaternions = new Float32Array(4 * count);
  const rgba = new Float32Array(4 * count);
  for (let row = 0, unit = 1; row < count; row++) {
    if (row === 0 || levels[row] !== levels[row - 1]) unit = 2 ** levels[row];
    positions[3 * row] = xs[row] * unit;
    positions[3 * row + 1] = ys[row] * unit;
    positions[3 * row + 2] = zs[row] * unit;

    const logScale = levels[row] * Math.LN2 + longest[row] * scaleStep;
    logScales[3 * row] = logScale;
    logScales[3 * row + 1] = logScale + middle[row] * scaleStep;
    logScales[3 * row + 2] = logScale + (middle[row] + shortest[row]) * scaleStep;

    const w = 1 / Math.sqrt(1 + (qx[row] ** 2 + qy[row] ** 2 + qz[row] ** 2) * rotationStep ** 2);
    quaternions[4 * row] = qx[row] * rotationStep * w;
    quaternions[4 * row + 1] = qy[row] * rotationStep * w;
    quaternions[4 * row + 2] = qz[row] * rotationStep * w;
    quaternions[4 * row + 3] = w;

    const green = 0.5 + greens[row] * colourStep;
    rgba[4 * row] = green + reds[row] * colourStep;
    rgba[4 * row + 1] = green;
    rgba[4 * row + 2] = green + blues[row] * colourStep;
    rgba[4 * row + 3] = 1 / (1 + Math.exp(-logits[row] * opacityStep));
  }
  return { positions, logScales, quaternions, rgba };
}

function mixPatterns(patterns: Float32Array, length: number, weights: Int32Array[], count: number): Float32Array {
  const mixed = new Float32Array(count * length);
  for (let row = 0; row < count; row++) {
    for (let component = 0; component < weights.length; component++) {
      const weight = weights[component][row];
      if (weight === 0) continue;
      for (let at = 0; at < length; at++) mixed[row * length + at] += weight * patterns[component * length + at];
    }
  }
  return mixed;
}

function unpackColumns(frame: Uint8Array, lengths: number[], running: number): Int32Array[] {
  // Given a buffer, fzstd allocates nothing on the frame's word.
  const data = new Uint8Array(lengths.reduce((sum, length) => sum + 1 + MAX_WIDTH * length, 0));
  decompress(frame, data);
  let start = lengths.length;
  return lengths.map((length, index) => {
    const column = new Int32Array(length);
    check(data[index] <= MAX_WIDTH);
    for (let byte = 0; byte < data[index]; byte++, start += length) {
      for (let row = 0; row < length; row++) column[row] |= data[start + row] << (8 * byte);
    }
    for (let row = 0; row < length; row++) column[row] = (column[row] >>> 1) ^ -(column[row] & 1);
    if (index < running) for (let row = 1; row < length; row++) column[row] += column[row - 1];
    return column;
  });
}

function check(sound: boolean): void {
  if (!sound) throw new Error("The splat stream is damaged.");
}
