/** Moves the stage's camera: after the phone, or by the user's fingers. */

import { type Box3, MathUtils, Quaternion, Sphere, Vector3 } from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import type { Pose } from "../stream.ts";
import { onAbort } from "../time.ts";
import { place } from "./poses.ts";
import { FLIP, type Stage } from "./stage.ts";

/** The share of the way left after one second is exp(-rate). */
const FOLLOW_RATE = 18;
const COAST_RATE = 9;
const SETTLED = 1e-4;
const QUARTER_TURN = new Quaternion().setFromAxisAngle(new Vector3(0, 0, 1), Math.PI / 2);
/** The share of an upright picture's height that a wide screen still shows. */
const LEAST_HEIGHT = 0.8;
const OVERVIEW_PITCH = MathUtils.degToRad(32);

export interface Lens {
  width: number;
  height: number;
  focal: number;
}

export class Navigation {
  /** The view takes in as much of the world as this lens did. */
  lens: Lens = { width: 1, height: 1, focal: 1 };
  /** Whether the user has moved the view since it was last set. */
  touched = false;
  private readonly controls: OrbitControls;
  private followed: { position: Vector3; rotation: Quaternion } | null = null;

  constructor(private readonly stage: Stage) {
    this.controls = Object.assign(new OrbitControls(stage.camera, stage.canvas), { enableDamping: true });
    this.controls.listenToKeyEvents(stage.canvas);
    this.controls.addEventListener("change", () => stage.invalidate());
    this.controls.addEventListener("start", () => {
      this.touched = true;
    });
    stage.beforeDraw.add((seconds) => this.move(seconds));
    onAbort(stage.signal, () => this.controls.dispose());
  }

  /** `turned`: the phone is now held a quarter turn from how the scan began, which the pose does not show. */
  follow(pose: Pose, turned: boolean): void {
    const { position, rotation } = place(pose);
    position.applyQuaternion(this.stage.world.quaternion);
    rotation.premultiply(this.stage.world.quaternion).multiply(FLIP);
    if (turned) {
      const rightIsUp = new Vector3(1, 0, 0).applyQuaternion(rotation).y > 0;
      rotation.multiply(rightIsUp ? QUARTER_TURN.clone().invert() : QUARTER_TURN);
    }
    if (!this.followed) {
      this.stage.camera.position.copy(position);
      this.stage.camera.quaternion.copy(rotation);
    }
    this.followed = { position, rotation };
    this.controls.enabled = false;
    this.stage.invalidate();
  }

  orbit(from: Vector3, target: Vector3): void {
    this.followed = null;
    this.touched = false;
    // One undamped update spends what is left of the last swipe.
    Object.assign(this.controls, { enabled: true, enableDamping: false }).update();
    this.controls.enableDamping = true;
    this.stage.camera.position.copy(from);
    this.controls.target.copy(target);
    this.controls.update();
    this.stage.invalidate();
  }

  /** Turns about this point from now on. */
  focus(target: Vector3): void {
    this.orbit(this.stage.camera.position.clone(), target);
    this.touched = true;
  }

  /** Shows all of a box from above, on the side of `from`. */
  overview(bounds: Box3, from: Vector3): void {
    const { center, radius } = bounds.getBoundingSphere(new Sphere());
    const narrowerHalf = Math.atan(this.halfHeight() * Math.min(1, this.stage.camera.aspect));
    const bearing = Math.atan2(from.x - center.x, from.z - center.z);
    const distance = Math.max(radius, SETTLED) / Math.sin(narrowerHalf);
    this.orbit(
      new Vector3().setFromSphericalCoords(distance, Math.PI / 2 - OVERVIEW_PITCH, bearing).add(center),
      center,
    );
  }

  /** The tangent of half the vertical field of view. */
  private halfHeight(): number {
    const { width, height, focal } = this.lens;
    return Math.max(Math.sqrt((width * height) / this.stage.camera.aspect), LEAST_HEIGHT * height) / (2 * focal);
  }

  private move(seconds: number): void {
    const { camera } = this.stage;
    camera.fov = MathUtils.radToDeg(2 * Math.atan(this.halfHeight()));
    if (this.followed) {
      const { position, rotation } = this.followed;
      const share = 1 - Math.exp(-FOLLOW_RATE * seconds);
      camera.position.lerp(position, share);
      camera.quaternion.slerp(rotation, share);
      if (camera.position.distanceTo(position) + camera.quaternion.angleTo(rotation) > SETTLED) this.stage.invalidate();
    } else {
      this.controls.dampingFactor = 1 - Math.exp(-COAST_RATE * seconds);
      this.controls.update();
    }
  }
}
