/** A box whose six sides can be dragged. The scan keeps every splat; downloads and AR take those inside. */

import { BoxGeometry, EdgesGeometry, Vector2, Vector3 } from "three";
import { Lines } from "../scene/lines.ts";
import { onScreen, pin } from "../scene/screen.ts";
import { onAbort } from "../time.ts";
import { button, iconButton } from "../ui/buttons.ts";
import { div, element, fill } from "../ui/dom.ts";
import { length } from "../ui/lengths.ts";
import type { Workbench } from "./workbench.ts";

const SIDES = [
  { name: "Left", axis: "x", end: "min" },
  { name: "Right", axis: "x", end: "max" },
  { name: "Bottom", axis: "y", end: "min" },
  { name: "Top", axis: "y", end: "max" },
  { name: "Back", axis: "z", end: "min" },
  { name: "Front", axis: "z", end: "max" },
] as const;
type Side = (typeof SIDES)[number];

const KEY_DIRECTIONS: Record<string, number> = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1 };
const GHOST = 0.3;
/** As a share of the first box's diagonal. */
const STEP = 0.02;
/** A side seen head-on would otherwise shoot off at the least touch. */
const MIN_PIXELS_PER_STEP = 2;

export function crop({ scan, change, view, panel, overlay, signal, close }: Workbench): void {
  const { stage } = view;
  const stored = scan.crop ?? scan.subject;
  const box = stored ? view.toStage(stored) : view.bulk();
  const step = STEP * box.min.distanceTo(box.max);
  const outline = new Lines(0xffffff);
  outline.geometry.fromEdgesGeometry(new EdgesGeometry(new BoxGeometry()));
  const size = element("p", { className: "quiet" });

  const middleOf = ({ axis, end }: Side) => Object.assign(box.getCenter(new Vector3()), { [axis]: box[end][axis] });

  function changed(): void {
    box.getCenter(outline.position);
    const { x, y, z } = box.getSize(outline.scale);
    const [wide, high, deep] = [x, y, z].map((side) => length(side * (scan.scale ?? 1)));
    size.textContent = `${scan.scale ? "" : "Roughly "}${wide} × ${deep}, ${high} high`;
    view.showCrop(box, GHOST);
  }

  function push({ axis, end }: Side, steps: number): void {
    const moved = box[end][axis] + steps * step;
    box[end][axis] = end === "min" ? Math.min(moved, box.max[axis] - step) : Math.max(moved, box.min[axis] + step);
    changed();
  }

  function drag(side: Side, pixels: Vector2): void {
    const middle = middleOf(side);
    const from = onScreen(stage, middle);
    middle[side.axis] += step;
    const along = from && onScreen(stage, middle)?.sub(from);
    if (along) push(side, pixels.dot(along) / Math.max(along.lengthSq(), MIN_PIXELS_PER_STEP ** 2));
  }

  const handles = SIDES.map((side) => {
    const handle = element("div", { className: "pin handle", role: "slider", tabIndex: 0, ariaLabel: side.name });
    const last = new Vector2();
    handle.onpointerdown = ({ pointerId, clientX, clientY }) => {
      handle.setPointerCapture(pointerId);
      last.set(clientX, clientY);
    };
    handle.onpointermove = ({ pointerId, clientX, clientY }) => {
      if (handle.hasPointerCapture(pointerId)) drag(side, new Vector2(clientX, clientY).sub(last));
      last.set(clientX, clientY);
    };
    handle.onkeydown = ({ key }) => push(side, KEY_DIRECTIONS[key] ?? 0);
    return handle;
  });

  function draw(): void {
    for (const [index, side] of SIDES.entries()) {
      pin(handles[index], onScreen(stage, middleOf(side)));
      handles[index].ariaValueNow = box[side.end][side.axis].toFixed(3);
    }
  }

  async function save(keep: boolean): Promise<void> {
    if (keep && !view.holdsSplats(box))
      throw new Error("Nothing is inside the box. Drag its sides round what to keep.");
    await change?.({ crop: keep ? view.fromStage(box) : null });
    await close();
  }

  stage.scene.add(outline);
  stage.afterDraw.add(draw);
  onAbort(signal, () => {
    stage.afterDraw.delete(draw);
    outline.removeFromParent().geometry.dispose();
    view.resetView();
  });
  const header = element("header", {}, element("h2", {}, "Crop"), iconButton("Close", "close", close));
  const help = element(
    "p",
    { className: "help" },
    "Drag the handles. Downloads and AR keep what is inside; nothing is erased.",
  );
  const remove = scan.crop && button("Remove crop", () => save(false));
  fill(
    panel,
    div(
      "card crop",
      header,
      help,
      size,
      div(
        "row",
        remove,
        button("Save crop", () => save(true), "primary"),
      ),
    ),
  );
  fill(overlay, ...handles);
  // From a corner, so that no handle hides another.
  const centre = box.getCenter(new Vector3());
  const { x, z } = stage.camera.position.clone().sub(centre);
  view.inspect(box, centre.add(new Vector3(x < 0 ? -0.7 : 0.7, 0, z < 0 ? -1 : 1)));
  changed();
}
