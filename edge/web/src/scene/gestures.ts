/** Fingers, mouse and keys, as the three things that a rig can do. Distances are in the canvas's heights. */

import { Vector2 } from "three";
import { TAP_SLOP } from "./screen.ts";

export interface Motion {
  drag?: Vector2;
  slide?: Vector2;
  zoom?: number;
}

const ZOOM_PER_PIXEL = 0.0015;
/** A touchpad's pinch comes as a wheel with Control, in much smaller steps. */
const PINCH_GAIN = 6;
const PIXELS_PER_UNIT = [1, 30, 300]; // by a wheel's deltaMode
const KEY_STEP = 0.06;
const ARROWS: Record<string, [number, number]> = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};
const ZOOM_KEYS: Record<string, number> = { "+": 2, "=": 2, "-": -2 };

/** `onFoot` says whether the arrows for up and down walk, or slide the picture. */
export function onGestures(
  canvas: HTMLElement,
  signal: AbortSignal,
  onFoot: () => boolean,
  move: (motion: Motion) => void,
): void {
  const pointers = new Map<number, Vector2>();
  /** A press that has not yet gone this far may still be a tap. */
  let slop = 0;
  const placeOf = ({ clientX, clientY }: PointerEvent) => new Vector2(clientX, clientY);

  const down = (event: PointerEvent) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, placeOf(event));
    slop = pointers.size === 1 ? TAP_SLOP : 0;
  };
  const moved = (event: PointerEvent) => {
    const [before, now] = [pointers.get(event.pointerId), placeOf(event)];
    if (!before || before.distanceTo(now) <= slop) return;
    slop = 0;
    const shift = now.clone().sub(before).divideScalar(canvas.clientHeight);
    const other = [...pointers.values()].find((place) => place !== before);
    pointers.set(event.pointerId, now);
    if (other) {
      const zoom = Math.log(Math.max(1, now.distanceTo(other)) / Math.max(1, before.distanceTo(other)));
      move({ slide: shift.divideScalar(2), zoom });
    } else move(event.buttons > 1 || event.shiftKey || event.ctrlKey ? { slide: shift } : { drag: shift });
  };
  const lifted = (event: PointerEvent) => pointers.delete(event.pointerId);
  const wheel = (event: WheelEvent) => {
    event.preventDefault();
    move({
      zoom: -event.deltaY * PIXELS_PER_UNIT[event.deltaMode] * ZOOM_PER_PIXEL * (event.ctrlKey ? PINCH_GAIN : 1),
    });
  };
  const key = (event: KeyboardEvent) => {
    const [arrow, zoom] = [ARROWS[event.key], ZOOM_KEYS[event.key]];
    if (!(arrow || zoom) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const step = new Vector2(...(arrow ?? [])).multiplyScalar(KEY_STEP);
    if (zoom) move({ zoom: zoom * KEY_STEP });
    else if (event.shiftKey) move({ drag: step });
    else move(step.y && onFoot() ? { zoom: 2 * step.y } : { slide: step });
  };

  canvas.style.touchAction = "none";
  canvas.addEventListener("pointerdown", down, { signal });
  canvas.addEventListener("pointermove", moved, { signal });
  canvas.addEventListener("pointerup", lifted, { signal });
  canvas.addEventListener("pointercancel", lifted, { signal });
  canvas.addEventListener("wheel", wheel, { signal, passive: false });
  canvas.addEventListener("keydown", key, { signal });
  canvas.addEventListener("contextmenu", (event) => event.preventDefault(), { signal });
}
