/** A scan in 3D: takes what the stream says, and keeps a sensible view of it until the user takes over. */

import { Box3, Ray, Vector3 } from "three";
import type { Status } from "../box/feed.ts";
import type { Bounds } from "../box/scans.ts";
import type { Message } from "../stream.ts";
import { Navigation } from "./navigation.ts";
import { bulk, pick } from "./pick.ts";
import { place } from "./poses.ts";
import { onTap, rayThrough } from "./screen.ts";
import { Stage } from "./stage.ts";
import { StreamedSplats } from "./streamed.ts";
import { Trail } from "./trail.ts";

const DOUBLE_TAP_MS = 350;
/** Round the bulk of a scene, as a share of its diagonal. */
const MARGIN = 0.08;
const DESCRIPTION = "The 3D scene. Drag to turn, pinch or scroll to zoom. Arrow keys move it, and turn it with Shift.";

export const NO_WEBGL = "This browser cannot draw 3D scenes. Turn on its hardware acceleration, or use another.";

export class SceneView {
  readonly splats: StreamedSplats;
  readonly navigation: Navigation;
  /** Whether the phone is held a quarter turn from how the scan began. */
  turned = false;
  /** While a tool has the taps and the camera. */
  lent = false;
  private readonly trail = new Trail();
  private status: Status = {};
  private following = true;
  private placed = false;

  /** Null in a browser without WebGL 2. */
  static open(frame: HTMLElement, signal: AbortSignal): SceneView | null {
    try {
      return new SceneView(new Stage(frame, signal));
    } catch {
      return null;
    }
  }

  private constructor(readonly stage: Stage) {
    this.splats = new StreamedSplats(stage);
    this.navigation = new Navigation(stage);
    stage.world.add(this.trail.group);
    Object.assign(stage.canvas, { tabIndex: 0, role: "img", ariaLabel: DESCRIPTION });
    stage.afterDraw.add(() => {
      stage.canvas.dataset.splats = String(stage.spark.activeSplats);
    });
    let lastTap = -Infinity;
    onTap(stage.canvas, stage.signal, ({ timeStamp, offsetX, offsetY }) => {
      const wanted = timeStamp - lastTap < DOUBLE_TAP_MS && !this.lent && !this.isFollowing;
      const point = wanted && this.pickAt(offsetX, offsetY);
      if (point) this.navigation.focus(point);
      lastTap = timeStamp;
    });
  }

  private get isLive(): boolean {
    return this.status.state === "live";
  }

  private get isFollowing(): boolean {
    return this.isLive && this.following;
  }

  takeStatus(news: Status): void {
    const before = this.status;
    const status = { ...before, ...news };
    this.status = status;
    const changed = (key: keyof Status) => JSON.stringify(status[key]) !== JSON.stringify(before[key]);
    if (status.camera) {
      this.navigation.lens = status.camera;
      this.stage.fittedFocal = status.camera.focal;
    }
    if (status.path && status.path !== before.path) this.trail.setPath(status.path);
    if (status.up && changed("up")) this.stage.setUp(status.up);
    // When the walk ends the box stands its world upright, and the old view means nothing.
    if (!this.isLive && (before.state === "live" || changed("up"))) this.placed = false;
    if (changed("pose") || changed("up") || changed("state") || changed("subject")) this.aim();
  }

  takeSplats(message: Exclude<Message, { kind: "status" }>): void {
    const wasWhole = this.splats.whole;
    this.splats.take(message);
    if (!this.placed || (!wasWhole && this.splats.whole)) this.aim();
  }

  /** While live: see from the phone, or orbit freely. */
  setFollowing(following: boolean): void {
    this.following = following;
    this.resetView();
  }

  resetView(): void {
    this.placed = false;
    this.aim();
  }

  setCrop(box: Box3 | null, outside = 0): void {
    this.splats.cropping.set(box, outside);
    this.splats.redraw();
  }

  pickAt(x: number, y: number): Vector3 | null {
    return this.pick(rayThrough(this.stage, x, y));
  }

  bulk(): Box3 {
    return this.splats.mesh ? bulk(this.splats.mesh) : new Box3();
  }

  toStage({ min, max }: Bounds): Box3 {
    return new Box3(new Vector3(...min), new Vector3(...max)).applyMatrix4(this.stage.world.matrixWorld);
  }

  fromStage(box: Box3): Bounds {
    const { min, max } = box.clone().applyMatrix4(this.stage.world.matrixWorld.clone().invert());
    return { min: min.toArray(), max: max.toArray() };
  }

  private pick(ray: Ray): Vector3 | null {
    return this.splats.mesh && pick(this.splats.mesh, ray, this.splats.cropping.box);
  }

  private aim(): void {
    const { pose } = this.status;
    this.trail.group.visible = this.isLive && !this.following;
    this.trail.setPhone(pose ?? null);
    if (!this.splats.mesh) return;
    this.stage.invalidate();
    if (this.isFollowing) {
      if (pose) this.navigation.follow(pose, this.turned);
      this.placed ||= Boolean(pose);
    } else if (!this.placed || !(this.isLive || this.lent || this.navigation.touched)) {
      this.goHome();
      this.placed = true;
    }
  }

  /** A scene looks its best from where it was filmed. While it is live, the walk matters more. */
  private goHome(): void {
    const { path = [], subject } = this.status;
    const { quaternion } = this.stage.world;
    const places = path.map(place).map(({ position, forward }) => {
      return new Ray(position.applyQuaternion(quaternion), forward.applyQuaternion(quaternion));
    });
    const sight = places[this.isLive ? places.length - 1 : places.length >> 1];
    const cropped = this.splats.cropping.box;
    if (!sight || cropped) {
      const bounds = cropped ?? this.bulk();
      if (!cropped) bounds.expandByScalar(MARGIN * bounds.min.distanceTo(bounds.max));
      this.navigation.overview(bounds, sight?.origin ?? bounds.getCenter(new Vector3()));
      return;
    }
    const middle = subject && this.toStage(subject).getCenter(new Vector3());
    const seen = middle ?? this.pick(sight) ?? this.bulk().getCenter(new Vector3());
    const target = sight.at(sight.origin.distanceTo(seen), new Vector3());
    if (!this.isLive) this.navigation.orbit(sight.origin, middle ?? target);
    else this.navigation.overview(new Box3().setFromPoints([target, ...places.map((ray) => ray.origin)]), sight.origin);
  }
}
