/** Tap two points to see how far apart they are, and type the true distance to give the scan its size. */

import type { Vector3 } from "three";
import { remember } from "../memory.ts";
import { onScreen, onTap, pin } from "../scene/screen.ts";
import { onAbort } from "../time.ts";
import { button, iconButton } from "../ui/buttons.ts";
import { div, element, fill } from "../ui/dom.ts";
import { chosenUnit, length, METRES_IN, readLength } from "../ui/lengths.ts";
import { report, toast } from "../ui/toast.ts";
import type { Workbench } from "./workbench.ts";

export function measure({ scan, change, view, panel, overlay, signal, close }: Workbench): void {
  const { stage } = view;
  let points: Vector3[] = [];
  const dots = [div("pin dot"), div("pin dot")];
  const [line, label] = [div("rule"), div("pin tag")];
  const prompt = element("p", { role: "status" });
  const unit = element("select", { ariaLabel: "Unit" }, ...Object.keys(METRES_IN).map((name) => new Option(name)));
  unit.value = chosenUnit();
  unit.onchange = () => {
    remember("unit", unit.value);
    describe();
    stage.invalidate();
  };
  const form = distanceForm(async (metres) => {
    await change?.({ scale: metres / points[0].distanceTo(points[1]) });
    toast("Size set. Downloads and AR are now life-size.");
    await close();
  });

  function describe(): void {
    const apart = points.length === 2 && length(points[0].distanceTo(points[1]) * (scan.scale ?? 1));
    form.hidden = !apart || !change;
    form.querySelector("input")?.setAttribute("placeholder", `Distance in ${unit.value}`);
    label.textContent = scan.scale ? `${apart}` : `≈ ${apart}`;
    if (!apart)
      prompt.textContent = points.length
        ? "Now tap the second point."
        : change
          ? "Tap two points whose distance you know."
          : "Tap two points.";
    else if (form.hidden) prompt.textContent = `These points are ${scan.scale ? apart : `roughly ${apart}`} apart.`;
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
  const header = element("header", {}, element("h2", {}, "Measure"), unit, iconButton("Close", "close", close));
  fill(panel, div("card", header, prompt, form));
  fill(overlay, line, ...dots, label);
  describe();
}

function distanceForm(submit: (metres: number) => Promise<void>): HTMLFormElement {
  const amount = element("input", {
    inputMode: "decimal",
    required: true,
    ariaLabel: "True distance",
  });
  const doubt = element("div", { className: "row doubt", role: "alert" });
  amount.oninput = () => fill(doubt);
  const onsubmit = (event: Event) => {
    event.preventDefault();
    const readings = readLength(amount.value, chosenUnit());
    const choices = readings.map((metres) => button(length(metres), () => submit(metres)));
    if (readings.length === 1) submit(readings[0]).catch(report);
    else
      fill(
        doubt,
        element("p", {}, readings.length ? "Which is it?" : "Type a length above zero, such as 12.5."),
        ...choices,
      );
  };
  const save = element("button", { className: "primary" }, "Set size");
  return element("form", { onsubmit }, div("row", amount, save), doubt);
}
