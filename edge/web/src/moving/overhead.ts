/** A room from straight above, so far off that there is next to no perspective, and a scale bar holds. */

import { Box3, MathUtils, Matrix4, Plane, Quaternion, Ray, Vector3 } from "three";
import { flipped, type Plan } from "./layout.ts";
import { type Frustum, Rig, Stance } from "./rig.ts";
import type { Space } from "./space.ts";

const UP = new Vector3(0, 1, 0);
const HALF_HEIGHT = 1 / 40;
/** The buttons lie over the screen's top and bottom. */
const [MARGIN_ACROSS, MARGIN_HIGH] = [1.1, 1.45];
const MOST_ZOOM = 6;
const LEAST_FILLING = 0.2;

export class Overhead extends Rig {
  readonly kind = "overhead";
  stance: Stance;
  /** Takes what is shown into the cube from -1 to 1: the room's rectangle, from the cut to as far under the floor. */
  readonly toCube: Matrix4;
  private readonly cut: number;
  private readonly whole: number;

  constructor(frustum: Frustum, space: Space, { centre, size: [across, along], bearing, cut }: Plan) {
    const turn = new Quaternion().setFromAxisAngle(UP, -bearing);
    const depth = Math.max(Math.abs(cut), across, along);
    const middle = flipped(centre).setY(-cut - depth);
    const fromCube = new Matrix4().compose(middle, turn, new Vector3(across / 2, depth, along / 2));
    super(
      frustum,
      space.within(new Box3().setFromCenterAndSize(new Vector3(), new Vector3(2, 2, 2)).applyMatrix4(fromCube)),
    );
    this.toCube = fromCube.invert();
    this.cut = -cut;
    // The room's long side lies along the screen's.
    const sideways = across > along !== frustum.aspect > 1;
    const [wide, high] = sideways ? [along, across] : [across, along];
    this.whole = Math.max(MARGIN_HIGH * high, (MARGIN_ACROSS * wide) / frustum.aspect) / (2 * HALF_HEIGHT);
    this.stance = new Stance(flipped(centre), -bearing + (sideways ? Math.PI / 2 : 0), -Math.PI / 2, this.whole);
  }

  override get halfHeight(): number {
    return HALF_HEIGHT;
  }

  /** The length of floor from the screen's top to its bottom. */
  get span(): number {
    return 2 * HALF_HEIGHT * this.stance.distance;
  }

  drag(x: number, y: number): void {
    const shifted = (stance: Stance, x: number, y: number) =>
      stance.with({ anchor: stance.towards(-x * this.span, y * this.span, 0).add(stance.anchor) });
    this.attempt(x, (stance, by) => shifted(stance, by, 0));
    this.attempt(y, (stance, by) => shifted(stance, 0, by));
  }

  slide(x: number, y: number): void {
    this.drag(x, y);
  }

  zoom(amount: number): void {
    this.attempt(amount, (stance, by) =>
      stance.with({ distance: MathUtils.clamp(stance.distance * Math.exp(-by), this.whole / MOST_ZOOM, this.whole) }),
    );
  }

  /** It starts at the cut, and so passes what is hidden. */
  override ray(x: number, y: number, stance = this.stance): Ray {
    const ray = super.ray(x, y, stance);
    return new Ray(ray.intersectPlane(new Plane(UP, -this.cut), new Vector3()) ?? ray.origin, ray.direction);
  }

  floorAt(x: number, y: number): Vector3 {
    return super.ray(x, y).intersectPlane(new Plane(UP, 0), new Vector3()) ?? this.stance.anchor;
  }

  protected permit(stance: Stance): Stance | null {
    const { x, z } = stance.anchor.clone().applyMatrix4(this.toCube);
    const backingOff = stance.distance > this.stance.distance;
    return backingOff || (Math.max(Math.abs(x), Math.abs(z)) <= 1 && this.fills(stance, LEAST_FILLING)) ? stance : null;
  }
}
