/** A scan in 3D: takes what the stream says, and keeps a sensible view of it until the user takes over. */

import { Box3, Ray, Vector3 } from "three";
import type { Status } from "../box/feed.ts";
import type { Bounds, SavedView } from "../box/scans.ts";
import { boxOf, flipped, type Sight, sightOf } from "../moving/layout.ts";
import { Orbit } from "../moving/orbit.ts";
import type { Overhead } from "../moving/overhead.ts";
import { Tourist } from "../moving/tourist.ts";
import type { Message } from "../stream.ts";
import { Navigation } from "./navigation.ts";
import { bulk, holdsSplats, pick } from "./pick.ts";
import { place } from "./poses.ts";
import { onTap } from "./screen.ts";
import { Stage } from "./stage.ts";
import { StreamedSplats } from "./streamed.ts";
import { Trail } from "./trail.ts";

const DOUBLE_TAP_MS = 350;
const MAX_DEGREE = 3;
/** Round a box that is seen whole, as a share of its diagonal. */
const MARGIN = 0.04;
const DESCRIPTION = "The 3D scene. Drag to turn, pinch or scroll to zoom. Arrow keys move it, and turn it with Shift.";

export const NO_WEBGL = "This browser cannot draw 3D scenes. Turn on its hardware acceleration, or use another.";

export class SceneView {
  readonly splats: StreamedSplats;
  readonly navigation: Navigation;
  /** Whether the phone is held a quarter turn from how the scan began. */
  turned = false;
  /** While a tool has the taps and the camera. */
  lent = false;
  /** Called with the CSS pixel that was tapped, when the camera sets off for it. */
  onWalk: (x: number, y: number) => void = () => {};
  private readonly trail = new Trail();
  private status: Status = {};
  private following = true;
  private placed = false;
  private lastTap = -Infinity;
  private crop: Bounds | null = null;
  private saved: Sight | null = null;
  private cutFor: Overhead | null = null;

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
      const { position, quaternion, fov } = stage.camera;
      stage.canvas.dataset.camera = String([...position, ...quaternion, fov]);
    });
    stage.beforeDraw.add(() => this.dress());
    onTap(stage.canvas, stage.signal, (event) => this.tapped(event));
  }

  get isLive(): boolean {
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
    if (status.camera) this.navigation.lens = status.camera;
    if (status.path && status.path !== before.path) this.trail.setPath(status.path);
    if (status.up && changed("up")) this.stage.setUp(status.up);
    // When the walk ends the box stands its world upright, and the old view means nothing.
    if (!this.isLive && (before.state === "live" || changed("up"))) this.placed = false;
    const surveyed = status.layout !== before.layout && changed("layout");
    if (surveyed && !this.lent) this.placed = false;
    if (surveyed || changed("pose") || changed("up") || changed("state")) this.aim();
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

  /** What the scan keeps. Another crop is another thing to look at, so the view starts again. */
  takeEdits({ crop = null, view = null }: { crop?: Bounds | null; view?: SavedView | null }): void {
    const recropped = JSON.stringify(crop) !== JSON.stringify(this.crop);
    this.crop = crop;
    this.saved = view && sightOf([...view.position, ...view.target]);
    this.showCrop(crop && boxOf(crop));
    if (recropped) this.resetView();
  }

  /** The present view, as a scan keeps it. */
  savedView(): SavedView | null {
    const sight = this.navigation.tourist?.grounded.sight;
    const stored = (point: Vector3) => flipped(point.toArray()).toArray();
    return sight ? { position: stored(sight.eye), target: stored(sight.target) } : null;
  }

  /** Orbits a box freely, with all of it in view, from the side of `from`. */
  inspect(box: Box3, from: Vector3): void {
    const framed = box.clone().expandByScalar(MARGIN * box.min.distanceTo(box.max));
    this.navigation.begin((frustum) => new Tourist(new Orbit(frustum, framed, Orbit.overview(framed, from, frustum))));
  }

  holdsSplats(box: Box3): boolean {
    return Boolean(this.splats.mesh && holdsSplats(this.splats.mesh, box));
  }

  showCrop(box: Box3 | null, outside = 0): void {
    this.splats.cropping.set(box, outside);
    this.splats.redraw();
  }

  pickAt(x: number, y: number): Vector3 | null {
    return this.pick(this.navigation.rayThrough(x, y));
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

  private goHome(): void {
    const { layout } = this.status;
    const { crop, saved } = this;
    if (!layout || this.isLive) {
      this.orbitUnsurveyed();
      return;
    }
    const visited = { layout, crop: crop && boxOf(crop), saved };
    this.navigation.begin((frustum) => Tourist.visiting(visited, frustum));
  }

  /** A splat file, or a scan that is not finished. It looks its best from the walk, but while live, the walk matters more. */
  private orbitUnsurveyed(): void {
    const { path = [] } = this.status;
    const { quaternion } = this.stage.world;
    const places = path.map(place).map(({ position, forward }) => {
      return new Ray(position.applyQuaternion(quaternion), forward.applyQuaternion(quaternion));
    });
    const sight = places[this.isLive ? places.length - 1 : places.length >> 1];
    const bounds = this.crop ? this.toStage(this.crop) : this.bulk();
    if (!sight || this.crop) {
      this.inspect(bounds, sight?.origin ?? bounds.getCenter(new Vector3()));
      return;
    }
    const seen = this.pick(sight) ?? bounds.getCenter(new Vector3());
    const start = { eye: sight.origin, target: sight.at(sight.origin.distanceTo(seen), new Vector3()) };
    const walked = new Box3().setFromPoints([start.target, ...places.map((ray) => ray.origin)]);
    bounds.union(walked);
    this.navigation.begin(
      (frustum) =>
        new Tourist(new Orbit(frustum, bounds, this.isLive ? Orbit.overview(walked, start.eye, frustum) : start)),
    );
  }

  private tapped({ timeStamp, offsetX: x, offsetY: y }: PointerEvent): void {
    const { navigation } = this;
    const twice = timeStamp - this.lastTap < DOUBLE_TAP_MS;
    const rig = navigation.tourist?.rig;
    this.lastTap = timeStamp;
    if (this.lent || !rig) return;
    if (rig.touring) navigation.change(() => rig.halt());
    else if (rig instanceof Orbit) {
      const point = twice && this.pickAt(x, y);
      if (point) navigation.change(() => rig.focus(point));
    } else if (!twice && navigation.change((tourist) => tourist.tap(...navigation.fromMiddle(x, y)))) this.onWalk(x, y);
  }

  /** From above, the ceiling is cut away, and colours do not depend on a direction that no photo was taken from. */
  private dress(): void {
    const { tourist } = this.navigation;
    const [above, mesh] = [tourist?.above ?? null, this.splats.mesh];
    const reach = this.status.layout?.reach;
    const focal = this.status.camera?.focal ?? null;
    this.stage.fittedFocal = focal && above && reach ? (focal * above.stance.distance) / reach : focal;
    if (mesh && (above !== this.cutFor || mesh.maxSh !== (above ? 0 : MAX_DEGREE))) {
      this.cutFor = above;
      this.splats.cropping.cutTo(above?.toCube ?? null);
      mesh.maxSh = above ? 0 : MAX_DEGREE;
      mesh.updateGenerator();
    }
  }
}
