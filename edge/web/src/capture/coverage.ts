/** A ring that fills as the walk takes in each direction. The one that the phone now faces is at the bottom. */

import { Vector3 } from "three";
import type { Status } from "../box/feed.ts";
import { place } from "../scene/poses.ts";
import type { Pose } from "../stream.ts";
import { div, element, setText, vector } from "../ui/dom.ts";

const TICKS = 24;
const DEGREES = 360 / TICKS;
/** Neighbouring keyframes this far apart still saw what lies between them. */
const MAX_GAP = 3;

export class CoverageRing {
  private readonly ticks = Array.from({ length: TICKS }, (_, index) =>
    vector("line", { y1: 22, y2: 28, transform: `rotate(${index * DEGREES})` }),
  );
  private readonly dial = vector("g", {}, ...this.ticks);
  private readonly share = element("span", {}, "0°");
  readonly element = Object.assign(
    div(
      "coverage",
      vector("svg", { viewBox: "-32 -32 64 64" }, this.dial, vector("circle", { cy: 16, r: 2 })),
      this.share,
    ),
    { role: "meter", ariaLabel: "Degrees covered", ariaValueMax: "360", ariaValueNow: "0" },
  );
  private path?: Pose[];

  show({ path, up, pose }: Status): void {
    if (!path?.length || !up) return;
    const above = new Vector3(...up).normalize();
    const north = place(path[0]).forward.projectOnPlane(above);
    const east = north.clone().cross(above);
    const heading = (from: Pose) => {
      const { forward } = place(from);
      return (Math.atan2(forward.dot(east), forward.dot(north)) * 180) / Math.PI;
    };
    if (pose) this.dial.setAttribute("transform", `rotate(${-heading(pose)})`);
    if (path === this.path) return;
    this.path = path;
    const covered = coveredTicks(path.map((keyframe) => Math.round(heading(keyframe) / DEGREES)));
    for (const [index, tick] of this.ticks.entries()) tick.classList.toggle("covered", covered.has(index));
    this.element.ariaValueNow = String(covered.size * DEGREES);
    setText(this.share, `${covered.size * DEGREES}°`);
  }
}

function coveredTicks(visited: number[]): Set<number> {
  const wrap = (tick: number) => (tick + 2 * TICKS) % TICKS;
  const covered = new Set(visited.map(wrap));
  for (let index = 1; index < visited.length; index++) {
    const gap = wrap(visited[index] - visited[index - 1] + TICKS / 2) - TICKS / 2;
    if (Math.abs(gap) > MAX_GAP) continue;
    for (let step = 1; step < Math.abs(gap); step++) covered.add(wrap(visited[index - 1] + step * Math.sign(gap)));
  }
  return covered;
}
