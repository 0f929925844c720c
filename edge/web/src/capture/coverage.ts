/** What the walk has seen, by side and height, and where to go next. The box judges the cells: see docs/stream.md. */

import { Vector3 } from "three";
import type { Coverage, Status } from "../box/feed.ts";
import { place } from "../scene/poses.ts";
import { div, element, setText, vector } from "../ui/dom.ts";
import type { Words } from "./guide.ts";

const [SIDES, LEVELS] = [12, 3];
const DEGREES = 360 / SIDES;
const [UNSEEN, THIN, WELL] = [0, 1, 2];
const LOOKS = ["unseen", "thin", "well"];
/** The levels, in the order of the cells, by how far the camera looks down. */
const [LEVEL, DOWNWARD] = [1, 2];
const RADII = [29, 22.5, 16];
/** A level with no more gaps than this will do: walls and furniture get in the way. */
const FORGIVEN = 1;

export class CoverageMap {
  private readonly cells = RADII.map((radius) => Array.from({ length: SIDES }, (_, side) => arc(radius, side)));
  private readonly dial = vector("g", {}, ...this.cells.flat());
  private readonly walker = vector("circle", { r: 3.2 });
  private readonly drawing = vector("svg", { viewBox: "-34 -34 68 68" }, this.dial, this.walker);
  private readonly share = element("span", {}, "0%");
  readonly element = Object.assign(div("coverage", this.drawing, this.share), {
    role: "meter",
    ariaLabel: "Seen well, in percent",
    ariaValueNow: "0",
  });
  /** Where to go next. */
  advice?: Words;

  show({ coverage, up, pose }: Status): void {
    if (!coverage || !up || !pose) return;
    const { position, forward } = place(pose);
    const above = new Vector3(...up).normalize();
    const north = new Vector3(...coverage.north);
    const gaze = coverage.subject ? new Vector3(...coverage.subject).sub(position).normalize() : forward;
    const heading = (Math.atan2(gaze.dot(north.clone().cross(above)), gaze.dot(north)) * 180) / Math.PI;
    const downward = (Math.asin(-gaze.dot(above)) * 180) / Math.PI;
    const level = coverage.levels.filter((edge) => downward >= edge).length;

    // Round a subject the map is the floor, with the walker nearest. In a place, what is ahead is at the top.
    this.drawing.style.rotate = coverage.subject ? "180deg" : "";
    this.dial.setAttribute("transform", `rotate(${-heading})`);
    this.walker.setAttribute("cy", String(-RADII[level]));
    for (const [row, cells] of this.cells.entries()) {
      for (const [side, cell] of cells.entries()) cell.setAttribute("class", LOOKS[coverage.cells[row][side]]);
    }
    const percent = Math.round((100 * coverage.cells.flat().filter((cell) => cell === WELL).length) / (SIDES * LEVELS));
    this.element.ariaValueNow = String(percent);
    setText(this.share, `${percent}%`);
    this.advice = nextStep(coverage, Math.round(heading / DEGREES), level);
  }
}

function arc(radius: number, side: number): SVGElement {
  const half = (0.42 * DEGREES * Math.PI) / 180;
  const [x, y] = [radius * Math.sin(half), -radius * Math.cos(half)];
  return vector("path", {
    d: `M${-x} ${y}A${radius} ${radius} 0 0 1 ${x} ${y}`,
    transform: `rotate(${side * DEGREES})`,
  });
}

/** For a walker who faces that side, at that level. */
function nextStep({ cells, subject }: Coverage, side: number, level: number): Words {
  const isDone = (row: number[]) => row.filter((cell) => cell !== WELL).length <= FORGIVEN;
  if (subject) {
    // The first round counts at whatever height it was walked.
    const anyHeight = cells[0].map((_, each) => Math.max(...cells.map((row) => row[each])));
    if (!isDone(anyHeight)) return roundSubject(nearestGap(anyHeight, side), "has not been seen");
    const done = cells.map(isDone);
    if (done.filter(Boolean).length > 1) return COVERED;
    const counts = cells.map((row) => row.filter((cell) => cell === WELL).length);
    const best = counts.indexOf(Math.max(...counts));
    if (level !== best && !done[level]) return roundSubject(nearestGap(cells[level], side), "lacks this height");
    if (!done[best]) return roundSubject(nearestGap(cells[best], side), "lacks this height");
    return best === DOWNWARD ? LOWER : HIGHER;
  }
  // What is overhead may be sky, so it is shown and never asked for.
  const wanted = [LEVEL, DOWNWARD].find((row) => !isDone(cells[row]));
  if (cells[level].at(side % SIDES) === THIN) return ONE_PLACE;
  if (wanted === undefined) return COVERED;
  if (level < LEVEL || isDone(cells[level])) return wanted === LEVEL ? LOOK_AHEAD : LOOK_DOWN;
  const { steps, cell } = nearestGap(cells[level], side);
  const way = steps < 0 ? "left" : "right";
  const why = cell === UNSEEN ? "has not been seen" : "has been seen from one place only";
  return [way, `Walk on, and turn to the ${way}`, `That side ${why}.`];
}

/** How many sides to the right the nearest one lies that is not well seen. */
function nearestGap(row: number[], side: number): { steps: number; cell: number } {
  for (let distance = 1; distance <= SIDES / 2; distance++) {
    // A side that is only thinly seen lies at both ends of a walk, so an unseen one goes first.
    const [right, left] = [distance, -distance].map((steps) => ({ steps, cell: row.at((side + steps) % SIDES) ?? 0 }));
    const worse = left.cell < right.cell ? left : right;
    if (worse.cell !== WELL) return worse;
  }
  return { steps: 0, cell: THIN };
}

/** To face further right, a walker who circles a subject goes left. */
function roundSubject({ steps }: { steps: number }, lack: string): Words {
  const way = steps < 0 ? "right" : "left";
  return [way, `Walk round to the ${way}`, `That side ${lack}.`];
}

const HIGHER: Words = ["up", "Now go round again, higher", "The top has been seen too little."];
const LOWER: Words = ["down", "Now go round again, lower", "The sides have been seen only from above."];
const ONE_PLACE: Words = ["sideways", "Take a few steps to the side", "This has been seen from one place only."];
const COVERED: Words = ["done", "Well covered", "Fill in any stripes, and tap Finish."];
const LOOK_AHEAD: Words = ["walk", "Look ahead as you walk", "What is at eye level has been seen too little."];
const LOOK_DOWN: Words = ["down", "Now look down as you walk", "The floor has been seen too little."];
