/** Moves the stage's camera: after the phone, or as a rig says. */

import { MathUtils, Quaternion, type Ray, Vector2, Vector3 } from "three";
import type { Frustum } from "../moving/rig.ts";
import type { Tourist } from "../moving/tourist.ts";
import type { Pose } from "../stream.ts";
import { type Motion, onGestures } from "./gestures.ts";
import { place } from "./poses.ts";
import { rayThrough } from "./screen.ts";
import { FLIP, type Stage } from "./stage.ts";

/** The share of the way left after one second is exp(-rate). */
const [FOLLOW_RATE, GESTURE_RATE] = [18, 16];
const SETTLED = 1e-4;
const QUARTER_TURN = new Quaternion().setFromAxisAngle(new Vector3(0, 0, 1), Math.PI / 2);
/** The share of an upright picture's height that a wide screen still shows. */
const LEAST_HEIGHT = 0.8;
const FADE_MS = 300;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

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
  /** Null while the camera follows the phone. */
  tourist: Tourist | null = null;
  private readonly frustum: Frustum = { halfHeight: 1, aspect: 1 };
  private start: ((frustum: Frustum) => Tourist) | null = null;
  private followed: { position: Vector3; rotation: Quaternion } | null = null;
  /** What is left of the user's gestures. It is spent over a few pictures, so that they glide. */
  private readonly pending = { drag: new Vector2(), slide: new Vector2(), zoom: 0 };
  private resting = true;

  constructor(private readonly stage: Stage) {
    const onFoot = () => this.tourist?.rig.kind === "walk";
    onGestures(stage.canvas, stage.signal, onFoot, (motion) => this.take(motion));
    stage.beforeDraw.add((seconds) => this.move(seconds));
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
    this.tourist = null;
    this.stage.invalidate();
  }

  /** Begins afresh. Until the user moves, it does so again whenever the screen changes its shape. */
  begin(start: (frustum: Frustum) => Tourist): void {
    this.fitFrustum();
    this.start = start;
    this.tourist = start(this.frustum);
    this.followed = null;
    this.touched = false;
    this.spend(1);
    this.stage.invalidate();
  }

  /** For what the user asks of the tourist by a button or a tap. */
  change<Result>(change: (tourist: Tourist) => Result): Result | undefined {
    const { tourist } = this;
    if (!tourist) return undefined;
    const before = tourist.rig;
    this.spend(1);
    const result = change(tourist);
    this.touched = true;
    if (tourist.rig !== before || tourist.rig.touring) this.fadeIn();
    this.stage.invalidate();
    return result;
  }

  /** Softens a cut from one place to another. */
  fadeIn(): void {
    if (!calm.matches) this.stage.canvas.animate({ opacity: [0.15, 1] }, FADE_MS);
  }

  /** From CSS pixels to a rig's measure of the screen. */
  fromMiddle(x: number, y: number): [number, number] {
    const { clientWidth, clientHeight } = this.stage.canvas;
    return [(x - clientWidth / 2) / clientHeight, y / clientHeight - 0.5];
  }

  rayThrough(x: number, y: number): Ray {
    return this.tourist?.rig.ray(...this.fromMiddle(x, y)) ?? rayThrough(this.stage, x, y);
  }

  private take({ drag, slide, zoom = 0 }: Motion): void {
    if (!this.tourist) return;
    this.tourist.rig.halt();
    if (drag) this.pending.drag.add(drag);
    if (slide) this.pending.slide.add(slide);
    this.pending.zoom += zoom;
    this.touched = true;
    this.stage.invalidate();
  }

  /** Takes this share of what is pending. */
  private spend(share: number): Required<Motion> {
    const { pending } = this;
    const [drag, slide] = [pending.drag, pending.slide].map((all) => all.clone().multiplyScalar(share));
    const zoom = pending.zoom * share;
    pending.drag.sub(drag);
    pending.slide.sub(slide);
    pending.zoom -= zoom;
    return { drag, slide, zoom };
  }

  /** Returns whether the screen's shape has changed. */
  private fitFrustum(): boolean {
    const { width, height, focal } = this.lens;
    const [before, { aspect }] = [this.frustum.aspect, this.stage];
    const halfHeight = Math.max(Math.sqrt((width * height) / aspect), LEAST_HEIGHT * height) / (2 * focal);
    Object.assign(this.frustum, { halfHeight, aspect });
    return aspect !== before;
  }

  private move(seconds: number): void {
    if (this.fitFrustum() && this.tourist && this.start) {
      if (!this.touched) this.tourist = this.start(this.frustum);
      else if (this.tourist.above) this.tourist.setAbove(true);
    }
    const more = this.tourist ? this.ride(this.tourist, seconds) : this.chase(seconds);
    const halfHeight = this.tourist?.rig.halfHeight ?? this.frustum.halfHeight;
    this.stage.camera.fov = MathUtils.radToDeg(2 * Math.atan(halfHeight));
    this.resting = !more;
    if (more) this.stage.invalidate();
  }

  private ride({ rig }: Tourist, sinceLastPicture: number): boolean {
    // Time spent at rest is no part of a movement.
    const seconds = Math.min(sinceLastPicture, this.resting ? 1 / 60 : 1);
    const { pending } = this;
    const left = pending.drag.length() + pending.slide.length() + Math.abs(pending.zoom);
    const share = calm.matches || left < 10 * SETTLED ? 1 : 1 - Math.exp(-GESTURE_RATE * seconds);
    const { drag, slide, zoom } = this.spend(share);
    rig.drag(drag.x, drag.y);
    rig.slide(slide.x, slide.y);
    if (zoom) rig.zoom(zoom);
    const more = rig.advance(calm.matches && !rig.touring ? 60 : seconds);
    this.stage.camera.position.copy(rig.stance.eye);
    this.stage.camera.quaternion.copy(rig.stance.rotation);
    return more || share < 1;
  }

  private chase(seconds: number): boolean {
    if (!this.followed) return false;
    const [{ camera }, { position, rotation }] = [this.stage, this.followed];
    const share = 1 - Math.exp(-FOLLOW_RATE * seconds);
    camera.position.lerp(position, share);
    camera.quaternion.slerp(rotation, share);
    return camera.position.distanceTo(position) + camera.quaternion.angleTo(rotation) > SETTLED;
  }
}
