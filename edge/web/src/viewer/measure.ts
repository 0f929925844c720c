/** Tap two points to see how far apart they are, and type the true distance to give the scan its size. */

import type { Vector3 } from "three";
import { changeScan } from "../box/scans.ts";
import { recall, remember } from "../memory.ts";
import { onScreen, onTap, pin } from "../scene/screen.ts";
import { onAbort } from "../time.ts";
import { iconButton } from "../ui/buttons.ts";
import { div, element, fill } from "../ui/dom.ts";
import { report, toast } from "../ui/toast.ts";
import { length } from "../ui/words.ts";
import type { Workbench } from "./workbench.ts";

const METRES_IN: Record<string, number> = { cm: 0.01, m: 1, in: 0.0254, ft: 0.3048 };

export function measure({ scan, view, panel, overlay, signal, close }: Workbench): void {
  const { stage } = view;
  let points: Vector3[] = [];
  const dots = [div("pin dot"), div("pin dot")];
  const [line, label] = [div("rule"), div("pin tag")];
  const prompt = element("p", { role: "status" });
  const form = distanceForm(async (metres) => {
    await changeScan(scan.id, { scale: metres / points[0].distanceTo(points[1]) });
    toast("Size set. Downloads and AR are now life-size.");
    await close();
  });

  function describe(): void {
    const apart = points.length === 2 && length(points[0].distanceTo(points[1]) * (scan.scale ?? 1));
    form.hidden = !apart || Boolean(scan.read_only);
    label.textContent = scan.scale ? `${apart}` : `≈ ${apart}`;
    if (!apart)
      prompt.textContent = points.length ? "Now tap the second point." : "Tap two points whose distance you know.";
    else if (form.hidden) prompt.textContent = `These points are ${apart} apart.`;
    else if (scan.scale) prompt.textContent = `These points are ${apart} apart. If not, type the true distance.`;
    else prompt.textContent = `${apart} is a guess. Type the true distance to make the scan life-size.`;
    draw();
  }

  function draw(): void {
    const [from, to] = dots.map((dot, index) => {
      const at = points[index] ? onScreen(stage, points[index]) : null;
      pin(dot, at);
      return at;
    });
    pin(line, to && from);
    pin(label, from && to && from.clone().lerp(to, 0.5));
    if (!from || !to) return;
    line.style.width = `${from.distanceTo(to)}px`;
    line.style.rotate = `${to.sub(from).angle()}rad`;
  }

  function add(x: number, y: number): void {
    const point = view.pickAt(x, y);
    if (!point) toast("Nothing was scanned there. Tap a solid surface.");
    else if (points.length !== 1) points = [point];
    else if (!point.equals(points[0])) points.push(point);
    describe();
  }

  onTap(stage.canvas, signal, (event) => add(event.offsetX, event.offsetY));
  const addCentre = ({ key }: KeyboardEvent) =>
    key === "Enter" && add(stage.canvas.clientWidth / 2, stage.canvas.clientHeight / 2);
  stage.canvas.addEventListener("keydown", addCentre, { signal });
  stage.afterDraw.add(draw);
  onAbort(signal, () => stage.afterDraw.delete(draw));
  const header = element("header", {}, element("h2", {}, "Measure"), iconButton("Close", "close", close));
  fill(panel, div("card", header, prompt, form));
  fill(overlay, line, ...dots, label);
  describe();
}

function distanceForm(submit: (metres: number) => Promise<void>): HTMLFormElement {
  const amount = element("input", {
    inputMode: "decimal",
    required: true,
    pattern: String.raw`\s*(?=.*[1-9])\d*[.,]?\d*\s*`,
    title: "A number above zero",
    placeholder: "Distance",
    ariaLabel: "True distance",
  });
  const unit = element("select", { ariaLabel: "Unit" }, ...Object.keys(METRES_IN).map((name) => new Option(name)));
  unit.value = recall("unit") ?? "cm";
  const onsubmit = (event: Event) => {
    event.preventDefault();
    remember("unit", unit.value);
    submit(Number(amount.value.replace(",", ".")) * METRES_IN[unit.value]).catch(report);
  };
  const save = element("button", { className: "primary" }, "Set size");
  return element("form", { className: "row", onsubmit }, amount, unit, save);
}
