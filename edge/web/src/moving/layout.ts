/** What the box says about moving round a finished scene, in scene.ply's axes. docs/app.md describes it. */

import { Box3, Vector3 } from "three";
import type { Bounds, Triple } from "../box/scans.ts";

export interface Grid {
  low: Triple;
  cell: number;
  shape: Triple;
  /** One byte for each, compressed with zstd, in base64. */
  cells: string;
}

export interface Plan {
  centre: Triple;
  size: [number, number];
  bearing: number;
  cut: number;
}

export interface Layout {
  space: Grid;
  reach: number;
  /** A camera's place, then what it looks at. */
  opening: number[];
  /** For an object. */
  orbit?: {
    box: Bounds;
    distance: number;
    arc: [middle: number, width: number] | null;
    lowest: number;
    ground: number;
  };
  /** For a room. */
  tour?: { sights: number[][]; seconds: number };
  plan?: Plan;
}

/** In the stage's axes. */
export interface Sight {
  eye: Vector3;
  target: Vector3;
}

/** A finished scene stands upright, so its axes are the stage's after a half turn about x. That undoes itself. */
export function flipped([x, y, z]: readonly number[]): Vector3 {
  return new Vector3(x, -y, -z);
}

export function sightOf(numbers: readonly number[]): Sight {
  return { eye: flipped(numbers), target: flipped(numbers.slice(3)) };
}

export function boxOf({ min, max }: Bounds): Box3 {
  return new Box3().setFromPoints([flipped(min), flipped(max)]);
}
