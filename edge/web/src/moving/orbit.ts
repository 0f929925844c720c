/** Round an object: above its ground, outside every surface, and with nothing between the two. */

import { Box3, MathUtils, Ray, Vector3 } from "three";
import type { Layout, Sight } from "./layout.ts";
import { type Frustum, Rig, Stance, wrapped } from "./rig.ts";
import type { Space } from "./space.ts";

const RADIANS_PER_HEIGHT = 4;
const [LOWEST, HIGHEST, OVERVIEW] = [2, 88, 28].map(MathUtils.degToRad);
/** How far the camera may go beyond the sides and under the heights that the walk saw it from. */
const [BEYOND_THE_ARC, UNDER_THE_WALK] = [25, 3].map(MathUtils.degToRad);
/** Times the distance from which it is seen whole, or in its surroundings the farthest is times the walk's. */
const [NEAREST, FARTHEST] = [0.05, 1.6];
/** The point that it turns about keeps this share of the box's size from its sides. */
const INSET = 0.15;
const LEAST_FILLING = 0.1;
/** Cells outside the box within which there must be room for the camera. */
const LEEWAY = 3;
const TOUR_SECONDS = 14;
/** The share of the way left after one second is exp(-rate). */
const RETURN_RATE = 6;

export class Orbit extends Rig {
  readonly kind = "orbit";
  stance: Stance;
  /** The distance that the user chose. An obstacle draws the camera in, and it comes back when it has passed. */
  private wanted: number;
  private readonly farthest: number;
  private toured = 0;
  private direction = 1;

  /** All of a box in view, from above, on the side of `from`. */
  static overview(box: Box3, from: Vector3, frustum: Frustum): Sight {
    const target = box.getCenter(new Vector3());
    const stance = Stance.of({ eye: from, target }).with({ pitch: -OVERVIEW });
    const [across, high] = [frustum.halfHeight * frustum.aspect, frustum.halfHeight];
    const toCamera = stance.rotation.invert();
    const needs = [0, 1, 2, 3, 4, 5, 6, 7].map((index) => {
      const corner = new Vector3(...[0, 1, 2].map((axis) => ((index >> axis) & 1) - 0.5));
      const { x, y, z } = corner.multiply(box.getSize(new Vector3())).applyQuaternion(toCamera);
      return z + Math.max(Math.abs(x) / across, Math.abs(y) / high);
    });
    return { eye: stance.with({ distance: Math.max(1e-6, ...needs) }).eye, target };
  }

  /** Without a space, only the ground and the distance hold it back. */
  constructor(
    frustum: Frustum,
    private readonly box: Box3,
    start: Sight,
    space: Space | null = null,
    private readonly walk?: Layout["orbit"],
  ) {
    super(frustum, space);
    this.stance = Stance.of(start);
    this.wanted = this.stance.distance;
    this.farthest = Math.max(this.wanted, FARTHEST * (walk?.distance ?? this.wholeDistance));
  }

  drag(x: number, y: number): void {
    this.turn(-x);
    this.attempt(y, (stance, by) => stance.with({ pitch: stance.pitch - RADIANS_PER_HEIGHT * by }));
  }

  slide(x: number, y: number): void {
    const length = Math.hypot(x, y);
    this.attempt(length, (stance, by) => {
      const shift = stance.towards(-x, y, 0).setLength(2 * by * this.halfHeight * stance.distance);
      return stance.with({ anchor: this.held(shift.add(stance.anchor)) });
    });
  }

  zoom(amount: number): void {
    this.attempt(amount, (stance, by) => {
      this.wanted = MathUtils.clamp(stance.distance * Math.exp(-by), NEAREST * this.wholeDistance, this.farthest);
      return stance.with({ distance: this.wanted });
    });
    this.wanted = this.stance.distance;
  }

  /** Turns about this point from now on, or the nearest one that it may. */
  focus(point: Vector3): void {
    const before = this.wanted;
    const stance = Stance.of({ eye: this.stance.eye, target: this.held(point) });
    this.wanted = stance.distance;
    const next = this.permit(stance);
    if (next) this.stance = next;
    else this.wanted = before;
  }

  override advance(seconds: number): boolean {
    if (this.touring) {
      const turned = this.turn((this.direction * seconds * 2 * Math.PI) / TOUR_SECONDS / RADIANS_PER_HEIGHT);
      if (!turned) this.direction *= -1;
      this.toured += seconds;
      if (this.toured >= TOUR_SECONDS) this.halt();
    }
    const { distance } = this.stance;
    const gap = (this.roomFor(this.stance, this.wanted) ?? distance) - distance;
    if (gap < 1e-3 * distance) return this.touring;
    const next = this.permit(this.stance.with({ distance: distance + gap * (1 - Math.exp(-RETURN_RATE * seconds)) }));
    if (!next || next.distance <= distance) return this.touring;
    this.stance = next;
    return true;
  }

  override halt(): void {
    super.halt();
    this.toured = 0;
  }

  protected permit(stance: Stance): Stance | null {
    const { walk, stance: now } = this;
    const lowest = Math.min(LOWEST, (walk?.lowest ?? Infinity) - UNDER_THE_WALK, -now.pitch);
    if (-stance.pitch < lowest - 1e-9 || -stance.pitch > Math.max(HIGHEST, -now.pitch)) return null;
    if (walk?.arc) {
      const [middle, width] = walk.arc;
      const [off, offNow] = [stance, now].map(({ yaw }) => Math.abs(wrapped(yaw - middle)));
      if (off > Math.max(width / 2 + BEYOND_THE_ARC, offNow)) return null;
    }
    const distance = this.roomFor(stance, stance.distance);
    if (distance === null) return null;
    const next = stance.with({ distance });
    if (next.eye.y < Math.min(this.ground, now.eye.y)) return null;
    // However thin it is, a thing that is seen whole is not lost.
    return this.seesWhole(next) || this.fills(next, LEAST_FILLING) ? next : null;
  }

  private get ground(): number {
    return this.walk ? -this.walk.ground : this.box.min.y;
  }

  private get wholeDistance(): number {
    const narrower = this.halfHeight * Math.min(1, this.frustum.aspect);
    return this.box.min.distanceTo(this.box.max) / 2 / Math.sin(Math.atan(narrower));
  }

  private turn(amount: number): boolean {
    return this.attempt(amount, (stance, by) => stance.with({ yaw: stance.yaw + RADIANS_PER_HEIGHT * by }));
  }

  private seesWhole({ anchor, distance }: Stance): boolean {
    const offCentre = anchor.distanceTo(this.box.getCenter(new Vector3()));
    return distance * (1 - (2 * offCentre) / this.box.min.distanceTo(this.box.max)) > this.wholeDistance / 2;
  }

  private held(point: Vector3): Vector3 {
    const inset = this.box.getSize(new Vector3()).multiplyScalar(-INSET);
    return new Box3().copy(this.box).expandByVector(inset).clampPoint(point, new Vector3());
  }

  /** The distance nearest to `wanted` that the camera can reach from the box's side, along its line of sight. */
  private roomFor(stance: Stance, wanted: number): number | null {
    const { space } = this;
    if (!space) return wanted;
    const arm = new Ray(stance.anchor, stance.towards(0, 0, 1));
    const at = (distance: number) => arm.at(distance, new Vector3());
    const step = space.cell / 2;
    const side = arm.intersectBox(this.box, new Vector3())?.distanceTo(stance.anchor) ?? 0;
    let best = side;
    while (!space.isClear(at(best))) {
      best += step;
      if (best > side + LEEWAY * space.cell) return null;
    }
    for (let distance = best; distance !== wanted; ) {
      distance += MathUtils.clamp(wanted - distance, -step, step);
      if (Math.abs(distance - wanted) < 1e-6 * step) distance = wanted;
      if (space.isSolid(at(distance))) break;
      if (space.isClear(at(distance))) best = distance;
    }
    return best;
  }
}
