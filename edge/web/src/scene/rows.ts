/** Splats in Spark's textures, written in place. The stream's ids are the rows. This leans on Spark's layout. */

import { ExtSplats, type GsplatModifier, SplatMesh, utils } from "@sparkjsdev/spark";
import type { Splats } from "../stream.ts";

const WORDS = 4; // in a row of one texture
const OPACITY_WORD = 3;
const HARMONIC_ARRAYS = ["sh1", "sh2", "sh3a", "sh3b"] as const;
const HARMONIC_TEXTURES = ["sh1Texture", "sh2Texture", "sh3TextureA", "sh3TextureB"] as const;
const GROWTH = 1.5;

export class SplatRows {
  readonly mesh: SplatMesh;
  private readonly splats = new ExtSplats();
  private readonly harmonics: Uint32Array[];

  /** Keeps ids below `limit`. A scene with harmonics is finished, and never outgrows `expected`. */
  constructor(
    expected: number,
    degree: number,
    private readonly limit: number,
    worldModifier: GsplatModifier,
  ) {
    const words = WORDS * capacityFor(Math.min(expected, limit));
    const textures = Math.ceil(((degree + 1) ** 2 - 1) / WORDS);
    this.harmonics = Array.from({ length: textures }, () => new Uint32Array(words));
    const extra = Object.fromEntries(this.harmonics.map((array, index) => [HARMONIC_ARRAYS[index], array]));
    this.splats.initialize({ extArrays: [new Uint32Array(words), new Uint32Array(words)], numSplats: 0, extra });
    this.mesh = new SplatMesh({ extSplats: this.splats, worldModifier, editable: false });
  }

  get count(): number {
    return this.splats.numSplats;
  }

  apply(removed: Int32Array, splats: Splats): void {
    if (!removed.length && !splats.count) return;
    for (const id of removed) this.splats.extArrays[0][WORDS * id + OPACITY_WORD] = 0;
    this.reach(splats.ids.reduce((rows, id) => (id < this.limit ? Math.max(rows, id + 1) : rows), 0));
    for (let row = 0; row < splats.count; row++) {
      if (splats.ids[row] < this.limit) this.write(splats, row);
    }
    this.upload();
  }

  private upload(): void {
    const harmonics = HARMONIC_TEXTURES.map((name) => this.splats.extra[name]?.value);
    for (const texture of [...this.splats.textures, ...harmonics]) {
      if (texture) texture.needsUpdate = true;
    }
    this.mesh.updateVersion();
  }

  dispose(): void {
    this.mesh.removeFromParent().dispose();
  }

  private reach(rows: number): void {
    const { splats } = this;
    if (rows > splats.maxSplats) {
      const words = WORDS * capacityFor(Math.min(rows * GROWTH, this.limit));
      const extArrays: [Uint32Array, Uint32Array] = [new Uint32Array(words), new Uint32Array(words)];
      for (const [index, array] of extArrays.entries()) array.set(splats.extArrays[index]);
      splats.initialize({ extArrays, numSplats: rows });
    }
    splats.numSplats = Math.max(splats.numSplats, rows);
  }

  private write({ ids, positions, logScales, quaternions, rgba, degree, harmonics }: Splats, row: number): void {
    const [id, three, four] = [ids[row], 3 * row, 4 * row];
    // biome-ignore format: one line for each attribute
    utils.encodeExtSplat(
      this.splats.extArrays, id,
      positions[three], positions[three + 1], positions[three + 2],
      Math.exp(logScales[three]), Math.exp(logScales[three + 1]), Math.exp(logScales[three + 2]),
      quaternions[four], quaternions[four + 1], quaternions[four + 2], quaternions[four + 3],
      rgba[four + 3], rgba[four], rgba[four + 1], rgba[four + 2],
    );
    const count = Math.min((degree + 1) ** 2 - 1, WORDS * this.harmonics.length);
    for (let index = 0, at = three * ((degree + 1) ** 2 - 1); index < count; index++, at += 3) {
      const word = utils.encodeExtRgb(harmonics[at], harmonics[at + 1], harmonics[at + 2]);
      this.harmonics[index >> 2][WORDS * id + (index & 3)] = word;
    }
  }
}

function capacityFor(rows: number): number {
  return utils.getTextureSize(Math.max(1, rows)).maxSplats;
}
