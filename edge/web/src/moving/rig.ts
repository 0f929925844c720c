/** A rig turns gestures into a camera, and refuses those that would lose it. It knows nothing of pages or pictures. */

import { Euler, Quaternion, Ray, Vector3 } from "three";
import type { Sight } from "./layout.ts";
import type { Space } from "./space.ts";

/** A gesture is tried in steps of at most this share of the screen's height, so that it cannot leap over a wall. */
const GESTURE_STEP = 0.02;
const MAX_STEPS = 100;
const RAYS_ACROSS = 7;

/** It is kept up to date as the screen changes. */
export interface Frustum {
  /** The tangent of half the vertical field of view. */
  halfHeight: number;
  aspect: number;
}

/** A level camera, `distance` behind `anchor`. With no yaw it looks along -z, and pitch raises its gaze. */
export class Stance {
  constructor(
    public anchor: Vector3,
    public yaw: number,
    public pitch: number,
    public distance: number,
  ) {}

  /** Anchored at the target. */
  static of({ eye, target }: Sight): Stance {
    const { x, y, z } = eye.clone().sub(target);
    return new Stance(target.clone(), Math.atan2(x, z), -Math.atan2(y, Math.hypot(x, z)), Math.hypot(x, y, z));
  }

  get rotation(): Quaternion {
    return new Quaternion().setFromEuler(new Euler(this.pitch, this.yaw, 0, "YXZ"));
  }

  get eye(): Vector3 {
    return this.towards(0, 0, this.distance).add(this.anchor);
  }

  /** From the camera's axes: right, up, back. */
  towards(x: number, y: number, z: number): Vector3 {
    return new Vector3(x, y, z).applyQuaternion(this.rotation);
  }

  with(changes: Partial<Pick<Stance, "anchor" | "yaw" | "pitch" | "distance">>): Stance {
    return Object.assign(new Stance(this.anchor, this.yaw, this.pitch, this.distance), changes);
  }
}

/** Distances on the screen are in its heights, rightwards and downwards. */
export abstract class Rig {
  abstract readonly kind: "orbit" | "walk" | "overhead";
  abstract stance: Stance;
  touring = false;

  constructor(
    protected readonly frustum: Frustum,
    protected readonly space: Space | null,
  ) {}

  /** One finger. */
  abstract drag(x: number, y: number): void;
  /** Two fingers. */
  abstract slide(x: number, y: number): void;
  /** By the logarithm of how much larger things should look. */
  abstract zoom(amount: number): void;
  /** The stance as it may be, or null if it may not. */
  protected abstract permit(stance: Stance): Stance | null;

  get halfHeight(): number {
    return this.frustum.halfHeight;
  }

  get sight(): Sight {
    return { eye: this.stance.eye, target: this.stance.anchor.clone() };
  }

  /** Goes on with what it does by itself. Returns whether there is more of that. */
  advance(_seconds: number): boolean {
    return false;
  }

  /** Ends what it does by itself. */
  halt(): void {
    this.touring = false;
  }

  /** Through a point of the screen, measured from its middle. */
  ray(x: number, y: number, stance = this.stance): Ray {
    return new Ray(stance.eye, stance.towards(2 * x * this.halfHeight, -2 * y * this.halfHeight, -1).normalize());
  }

  /** Makes as much of a change as is permitted. Returns whether that was all of it. */
  protected attempt(amount: number, change: (stance: Stance, amount: number) => Stance): boolean {
    const steps = Math.ceil(Math.abs(amount) / GESTURE_STEP);
    for (let step = 0; step < Math.min(steps, MAX_STEPS); step++) {
      const next = this.permit(change(this.stance, amount / steps));
      if (!next) return false;
      this.stance = next;
    }
    return true;
  }

  protected showsSomething(ray: Ray): boolean {
    return !this.space || Boolean(this.space.cast(ray));
  }

  /** The share of the screen that would show something. */
  protected filling(stance: Stance): number {
    let hits = 0;
    for (let index = 0; index < RAYS_ACROSS ** 2; index++) {
      const [x, y] = [index % RAYS_ACROSS, Math.floor(index / RAYS_ACROSS)].map((at) => (at + 0.5) / RAYS_ACROSS - 0.5);
      if (this.showsSomething(this.ray(x * this.frustum.aspect, y, stance))) hits++;
    }
    return hits / RAYS_ACROSS ** 2;
  }

  /** Whether a stance fills so much of the screen, or at least no less than the present one. */
  protected fills(stance: Stance, share: number): boolean {
    const filling = this.filling(stance);
    return filling >= share || filling >= this.filling(this.stance);
  }
}

/** From -π to π. */
export function wrapped(angle: number): number {
  return Math.atan2(Math.sin(angle), Math.cos(angle));
}
