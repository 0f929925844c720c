/** Between the page's pixels and the stage's world. */

import { type Ray, Raycaster, Vector2, type Vector3 } from "three";
import type { Stage } from "./stage.ts";

export const TAP_SLOP = 8;

/** CSS pixels from the canvas's corner, or null behind the camera. */
export function onScreen({ camera, canvas }: Stage, point: Vector3): Vector2 | null {
  const { x, y, z } = point.clone().project(camera);
  return Math.abs(z) > 1 ? null : new Vector2(((1 + x) * canvas.clientWidth) / 2, ((1 - y) * canvas.clientHeight) / 2);
}

export function pin(marker: HTMLElement, at: Vector2 | null): void {
  marker.hidden = !at;
  if (at) marker.style.translate = `${at.x}px ${at.y}px`;
}

export function rayThrough({ camera, canvas }: Stage, x: number, y: number): Ray {
  const caster = new Raycaster();
  caster.setFromCamera(new Vector2((2 * x) / canvas.clientWidth - 1, 1 - (2 * y) / canvas.clientHeight), camera);
  return caster.ray;
}

/** Calls back for a press and release of one finger that was no drag. */
export function onTap(target: HTMLElement, signal: AbortSignal, tapped: (event: PointerEvent) => void): void {
  let press: PointerEvent | null = null;
  const down = (event: PointerEvent) => {
    press = event.isPrimary && event.button === 0 && event.target === target ? event : null;
  };
  const move = (event: PointerEvent) => {
    if (press && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > TAP_SLOP) press = null;
  };
  target.addEventListener("pointerdown", down, { signal });
  target.addEventListener("pointermove", move, { signal });
  target.addEventListener("pointerup", (event) => press && tapped(event), { signal });
}
