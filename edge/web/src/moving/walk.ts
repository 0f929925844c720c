/** Through a room: a drag turns the head, a tap walks, and the camera stays where the walk saw empty air. */

import { MathUtils, type Ray, Vector3 } from "three";
import { flipped, type Layout, type Sight, sightOf } from "./layout.ts";
import { type Frustum, Rig, Stance, wrapped } from "./rig.ts";
import type { Space } from "./space.ts";

/** At 1 the room would keep under the finger, and a look round would take many swipes. */
const TURN_GAIN = 1.4;
const STEEPEST = MathUtils.degToRad(80);
/** Of the screen, or of what the best view fills if that is less. */
const LEAST_FILLING = 0.7;
/** In reaches: for a slide across the screen, for a pinch to e times the size, and how far to keep from a tapped thing. */
const [SLIDE, ZOOM, STAND_OFF] = [1.5, 1.5, 0.8];
/** A surface looks right from within this angle of where it was filmed from, and enlarged no more than this. */
const [MOST_PARALLAX, MOST_ENLARGEMENT] = [MathUtils.degToRad(40), 2.2];
const MAX_FILMED_PLACES = 200;
const REACHES_PER_SECOND = 1.5;
const [SHORTEST_SECONDS, LONGEST_SECONDS] = [0.5, 2.5];
/** Whatever is under this share of the eye's height is the floor. */
const FLOOR = 0.25;
/** The turns that are tried, smallest first, to find something to look at. */
const GLANCES = [0, 15, -15, 30, -30, 45, -45, 60, -60].map(MathUtils.degToRad);
const TURNS = [90, -90, 120, -120, 150, -150, 180].map(MathUtils.degToRad);

interface Journey {
  seconds: number;
  elapsed: number;
  /** Null where the camera may not be. */
  at(share: number): Stance | null;
}

export class Walk extends Rig {
  readonly kind = "walk";
  stance: Stance;
  private readonly best: Stance;
  private readonly filmedFrom: Vector3[];
  private journey: Journey | null = null;
  private least = { aspect: 0, share: 0 };

  constructor(
    frustum: Frustum,
    protected override readonly space: Space,
    private readonly layout: Layout,
    start: Sight,
  ) {
    super(frustum, space);
    this.best = standing(sightOf(layout.opening));
    const sights = layout.tour?.sights ?? [];
    const spread = sights.filter((_, index) => index % Math.ceil(sights.length / MAX_FILMED_PLACES) === 0);
    this.filmedFrom = [layout.opening, ...spread].map(flipped);
    this.stance = this.recovered(standing(start));
  }

  override get sight(): Sight {
    const { anchor } = this.stance;
    return { eye: anchor.clone(), target: this.stance.towards(0, 0, -this.layout.reach).add(anchor) };
  }

  drag(x: number, y: number): void {
    const gain = TURN_GAIN * 2 * this.halfHeight;
    this.attempt(x, (stance, by) => stance.with({ yaw: stance.yaw + gain * by }));
    this.attempt(y, (stance, by) => stance.with({ pitch: stance.pitch + gain * by }));
  }

  slide(x: number, y: number): void {
    this.step(this.stance.with({ pitch: 0 }).towards(-SLIDE * x, SLIDE * y, 0));
  }

  zoom(amount: number): void {
    // Level if there is room, as one walks; else along the gaze, where the walk saw the most.
    const before = this.stance.anchor;
    const forward = (stance: Stance) => stance.towards(0, 0, -ZOOM * amount);
    this.step(forward(this.stance.with({ pitch: 0 })));
    if (this.stance.anchor.distanceTo(before) < 0.1 * Math.abs(amount) * this.layout.reach)
      this.step(forward(this.stance));
  }

  /** Walks to the floor that a ray meets, or up to whatever else. Returns that point. */
  walkAlong(ray: Ray): Vector3 | null {
    const [from, point] = [this.stance, this.space.cast(ray)];
    if (!point) return null;
    const way = point.clone().sub(from.anchor).setY(0);
    const standOff = point.y < FLOOR * from.anchor.y ? 0 : STAND_OFF * this.layout.reach;
    const goal = way.setLength(Math.max(0, way.length() - standOff)).add(from.anchor);
    const facing = standOff ? Stance.of({ eye: goal, target: point }) : from;
    const wanted = this.recovered(facing.with({ anchor: goal, distance: 0 }));
    const corners = this.space.route(from.anchor, wanted.anchor);
    const to = this.recovered(wanted.with({ anchor: corners[corners.length - 1] }));
    const legs = corners.slice(1).map((corner, index) => corner.distanceTo(corners[index]));
    const length = legs.reduce((sum, leg) => sum + leg, 0);
    const at = (share: number) => {
      const eased = MathUtils.smoothstep(share, 0, 1);
      let [leg, left] = [0, eased * length];
      while (leg < legs.length - 1 && left > legs[leg]) left -= legs[leg++];
      const anchor = corners[leg].clone().lerp(corners[leg + 1] ?? corners[leg], left / (legs[leg] || 1));
      return share === 1 ? to : this.space.isFree(anchor) ? between(from, to, eased).with({ anchor }) : null;
    };
    const seconds = MathUtils.clamp(length / this.layout.reach / REACHES_PER_SECOND, SHORTEST_SECONDS, LONGEST_SECONDS);
    this.journey = { seconds, elapsed: 0, at };
    return point;
  }

  /** Stands over this point of the floor, or as near as it may. */
  standAt(point: Vector3): void {
    this.stance = this.recovered(this.stance.with({ anchor: point.clone().setY(this.best.anchor.y) }));
  }

  override advance(seconds: number): boolean {
    if (this.touring) this.journey ??= this.tour();
    const { journey } = this;
    if (!journey) return false;
    journey.elapsed += seconds;
    this.stance = journey.at(Math.min(1, journey.elapsed / journey.seconds)) ?? this.stance;
    if (journey.elapsed >= journey.seconds) this.halt();
    return Boolean(this.journey);
  }

  override halt(): void {
    super.halt();
    if (this.journey) this.stance = this.recovered(this.stance);
    this.journey = null;
  }

  protected permit(stance: Stance): Stance | null {
    const allowed = Math.abs(stance.pitch) <= Math.max(STEEPEST, Math.abs(this.stance.pitch));
    return allowed && this.space.isFree(stance.anchor) && this.fills(stance, this.leastFilling) ? stance : null;
  }

  protected override showsSomething(ray: Ray): boolean {
    const point = this.space.cast(ray);
    if (!point || this.space.isHidden(point)) return false;
    const [farthest, filmed] = [MOST_ENLARGEMENT * point.distanceTo(ray.origin), new Vector3()];
    return this.filmedFrom.some((place) => {
      const distance = filmed.subVectors(point, place).length();
      return distance <= farthest && filmed.dot(ray.direction) >= distance * Math.cos(MOST_PARALLAX);
    });
  }

  private get leastFilling(): number {
    const { aspect } = this.frustum;
    if (aspect !== this.least.aspect) this.least = { aspect, share: LEAST_FILLING * this.filling(this.best) };
    return this.least.share;
  }

  /** By so many reaches. What is in the way of one axis leaves the others free, so the camera slides along a wall. */
  private step(way: Vector3): void {
    const move = (way: Vector3) =>
      this.attempt(way.length(), (stance, by) => {
        return stance.with({
          anchor: way
            .clone()
            .setLength(by * this.layout.reach)
            .add(stance.anchor),
        });
      });
    const goal = way.clone().multiplyScalar(this.layout.reach).add(this.stance.anchor);
    if (move(way)) return;
    const left = goal.sub(this.stance.anchor).divideScalar(this.layout.reach);
    for (const axis of ["x", "z", "y"] as const) move(Object.assign(left.clone().setScalar(0), { [axis]: left[axis] }));
  }

  /** The nearest stance that is in free space and has something to look at. It backs towards the walk if it must. */
  private recovered(stance: Stance): Stance {
    const distanceTo = (place: Vector3) => place.distanceToSquared(stance.anchor);
    const filmed = this.filmedFrom.reduce((best, place) => (distanceTo(place) < distanceTo(best) ? place : best));
    for (const turns of [GLANCES, TURNS]) {
      for (const share of [0, 0.25, 0.5, 0.75, 1]) {
        const place = stance.anchor.clone().lerp(filmed, share);
        const anchor = this.space.isFree(place) ? place : this.space.nearestFree(place);
        const gazes = turns.flatMap((turn) =>
          [stance.pitch, this.best.pitch].map((pitch) => stance.with({ anchor, yaw: stance.yaw + turn, pitch })),
        );
        const found = gazes.find((gaze) => this.filling(gaze) >= this.leastFilling);
        if (found) return found;
      }
    }
    return this.best;
  }

  private tour(): Journey {
    const { sights, seconds } = this.layout.tour ?? { sights: [this.layout.opening], seconds: 0 };
    const at = (share: number) => {
      const place = share * (sights.length - 1);
      const [from, to] = [Math.floor(place), Math.ceil(place)].map((index) => standing(sightOf(sights[index])));
      const stance = between(from, to, place % 1);
      // Between two photos, or two videos, the straight way may lead through a wall.
      return this.space.isSolid(stance.anchor) ? null : stance;
    };
    return { seconds: Math.max(seconds, SHORTEST_SECONDS), elapsed: 0, at };
  }
}

function standing(sight: Sight): Stance {
  return Stance.of(sight).with({ anchor: sight.eye.clone(), distance: 0 });
}

function between(from: Stance, to: Stance, share: number): Stance {
  const [yaw, pitch] = [from.yaw + share * wrapped(to.yaw - from.yaw), MathUtils.lerp(from.pitch, to.pitch, share)];
  return new Stance(from.anchor.clone().lerp(to.anchor, share), yaw, pitch, 0);
}
