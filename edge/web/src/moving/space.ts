/** Where a scene is solid, and where its walk saw empty air. Points are in the stage's axes. */

import { decompress } from "fzstd";
import { Box3, type Ray, Vector3 } from "three";
import { flipped, type Grid } from "./layout.ts";

const [UNSEEN, FREE, SOLID, HIDDEN] = [0, 1, 2, 3]; // and above that, a backdrop beyond the grid
/** Rays advance by this share of a cell. */
const STEP = 0.5;
/** Arriving at another height counts as so many times as far from where the user wanted to go. */
const HEIGHT_COST = 2;

export class Space {
  readonly cell: number;
  /** Nothing outside this shows. */
  private readonly shown: Box3;

  static of(grid: Grid): Space {
    return new Space(grid, decompress(Uint8Array.from(atob(grid.cells), (letter) => letter.charCodeAt(0))));
  }

  private constructor(
    private readonly grid: Grid,
    private readonly cells: Uint8Array,
    shown?: Box3,
  ) {
    const high = grid.low.map((low, axis) => low + grid.cell * grid.shape[axis]);
    this.cell = grid.cell;
    this.shown = shown ?? new Box3().setFromPoints([flipped(grid.low), flipped(high)]);
  }

  /** The same space, when only the splats in this box are drawn. */
  within(box: Box3 | null): Space {
    return box ? new Space(this.grid, this.cells, this.shown.clone().intersect(box)) : this;
  }

  isFree(point: Vector3): boolean {
    return this.at(point) === FREE;
  }

  isSolid(point: Vector3): boolean {
    const cell = this.at(point);
    return (cell === SOLID || cell === HIDDEN) && this.shown.containsPoint(point);
  }

  /** Whether this is behind what the walk saw. The fit leaves fog there. */
  isHidden(point: Vector3): boolean {
    return this.at(point) === HIDDEN;
  }

  /** Whether no surface is within a cell of this point. */
  isClear(point: Vector3): boolean {
    const near = new Vector3();
    for (let index = 0; index < 27; index++) {
      near.set((index % 3) - 1, (Math.floor(index / 3) % 3) - 1, Math.floor(index / 9) - 1);
      if (this.isSolid(near.multiplyScalar(this.cell).add(point))) return false;
    }
    return true;
  }

  /** Where a ray first meets something that shows. */
  cast(ray: Ray): Vector3 | null {
    const point = ray.origin.clone();
    if (!this.shown.containsPoint(point) && !ray.intersectBox(this.shown, point)) return null;
    const step = ray.direction.clone().multiplyScalar(STEP * this.cell);
    for (point.addScaledVector(step, 0.01); this.shown.containsPoint(point); point.add(step)) {
      if (this.at(point) >= SOLID) return point;
    }
    return null;
  }

  /** The middle of the free cell that is nearest to a point, wherever that is. */
  nearestFree(point: Vector3): Vector3 {
    const free: number[] = [];
    for (let index = this.cells.indexOf(FREE); index >= 0; index = this.cells.indexOf(FREE, index + 1))
      free.push(index);
    return free.length ? this.middleOf(this.nearest(free, point)) : point;
  }

  /** The corners of a way through free cells, to the one nearest the goal: a breadth-first search, pulled straight. */
  route(from: Vector3, goal: Vector3): Vector3[] {
    const [, rows, columns] = this.grid.shape;
    const start = this.indexOf(from);
    if (start < 0) return [from];
    const cameFrom = new Int32Array(this.cells.length).fill(-1);
    const reached = [start];
    const neighbours = [1, columns, rows * columns].flatMap((stride) => [stride, -stride]);
    const coordinate = (index: number, stride: number) => Math.floor(index / stride);
    cameFrom[start] = start;
    for (const index of reached) {
      for (const stride of neighbours) {
        const next = index + stride;
        // A step along one axis must not run over into the next row.
        const row = Math.abs(stride) === 1 ? columns : Math.abs(stride) === columns ? rows * columns : Infinity;
        if (this.cells[next] !== FREE || cameFrom[next] >= 0 || coordinate(next, row) !== coordinate(index, row))
          continue;
        cameFrom[next] = index;
        reached.push(next);
      }
    }
    const steps: Vector3[] = [];
    for (let at = this.nearest(reached, goal); at !== start; at = cameFrom[at]) steps.unshift(this.middleOf(at));
    const corners = [from];
    for (const [index, step] of steps.entries()) {
      const next = steps[index + 1];
      if (!next || !this.isOpen(corners[corners.length - 1], next)) corners.push(step);
    }
    return corners;
  }

  private isOpen(from: Vector3, to: Vector3): boolean {
    const [count, point] = [Math.ceil(from.distanceTo(to) / (STEP * this.cell)), new Vector3()];
    for (let step = 1; step < count; step++) if (!this.isFree(point.lerpVectors(from, to, step / count))) return false;
    return true;
  }

  private nearest(indices: number[], goal: Vector3): number {
    let [best, least] = [indices[0], Infinity];
    for (const index of indices) {
      const { x, y, z } = this.middleOf(index).sub(goal);
      const cost = x ** 2 + (HEIGHT_COST * y) ** 2 + z ** 2;
      if (cost < least) [best, least] = [index, cost];
    }
    return best;
  }

  private at(point: Vector3): number {
    const index = this.indexOf(point);
    return index < 0 ? UNSEEN : this.cells[index];
  }

  private indexOf({ x, y, z }: Vector3): number {
    const { low, shape, cell } = this.grid;
    const i = Math.floor((x - low[0]) / cell);
    const j = Math.floor((-y - low[1]) / cell);
    const k = Math.floor((-z - low[2]) / cell);
    const inside = i >= 0 && j >= 0 && k >= 0 && i < shape[0] && j < shape[1] && k < shape[2];
    return inside ? (i * shape[1] + j) * shape[2] + k : -1;
  }

  private middleOf(index: number): Vector3 {
    const { low, shape, cell } = this.grid;
    const indices = [
      Math.floor(index / (shape[1] * shape[2])),
      Math.floor(index / shape[2]) % shape[1],
      index % shape[2],
    ];
    return flipped(indices.map((count, axis) => low[axis] + (count + 0.5) * cell));
  }
}
