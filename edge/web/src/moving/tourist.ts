/** Who looks round a scene: picks the rig that suits it, and changes rigs for the view from above. */

import type { Box3, Vector3 } from "three";
import { boxOf, type Layout, type Sight, sightOf } from "./layout.ts";
import { Orbit } from "./orbit.ts";
import { Overhead } from "./overhead.ts";
import type { Frustum, Rig } from "./rig.ts";
import { Space } from "./space.ts";
import { Walk } from "./walk.ts";

/** In the stage's axes. */
export interface Place {
  layout: Layout;
  crop: Box3 | null;
  /** The view that the user saved. */
  saved: Sight | null;
}

export class Tourist {
  private overhead: Overhead | null = null;

  static visiting({ layout, crop, saved }: Place, frustum: Frustum): Tourist {
    const space = Space.of(layout.space).within(crop);
    const best = sightOf(layout.opening);
    // A crop that leaves the walk outside makes an object of anything.
    const alone = crop && !crop.containsPoint(best.eye);
    const chosen = saved && (!crop || crop.containsPoint(alone ? saved.target : saved.eye)) ? saved : null;
    if (alone) return new Tourist(new Orbit(frustum, crop, chosen ?? Orbit.overview(crop, best.eye, frustum), space));
    const { orbit, plan } = layout;
    if (orbit) return new Tourist(new Orbit(frustum, boxOf(orbit.box), chosen ?? best, space, orbit));
    return new Tourist(
      new Walk(frustum, space, layout, chosen ?? best),
      plan && (() => new Overhead(frustum, space, plan)),
    );
  }

  constructor(
    readonly grounded: Orbit | Walk,
    private readonly makeOverhead?: () => Overhead,
  ) {}

  get rig(): Rig {
    return this.overhead ?? this.grounded;
  }

  get hasPlan(): boolean {
    return Boolean(this.makeOverhead);
  }

  /** Null unless the view is from above. */
  get above(): Overhead | null {
    return this.overhead;
  }

  setAbove(above: boolean): void {
    this.grounded.halt();
    this.overhead = (above && this.makeOverhead?.()) || null;
  }

  setTouring(touring: boolean): void {
    this.setAbove(false);
    this.grounded.touring = touring;
  }

  /** Goes to a point of the screen, measured from its middle. Returns that point of the scene, if it sets off. */
  tap(x: number, y: number): Vector3 | null {
    const { grounded, overhead } = this;
    grounded.halt();
    if (grounded.kind !== "walk") return null;
    if (!overhead) return grounded.walkAlong(grounded.ray(x, y));
    const point = overhead.floorAt(x, y);
    grounded.standAt(point);
    this.overhead = null;
    return point;
  }
}
