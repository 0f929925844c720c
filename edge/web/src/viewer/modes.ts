import type { SceneView } from "../scene/view.ts";
import { button } from "../ui/buttons.ts";
import { element } from "../ui/dom.ts";

/** Switches a live scene between the phone's own view and a free orbit that shows the path. */
export function modeSwitch(view: SceneView): HTMLElement {
  const choices = [
    button("Follow", () => choose(0), "segment", "phone"),
    button("Orbit", () => choose(1), "segment", "orbit"),
  ];
  function choose(chosen: number): void {
    for (const [index, choice] of choices.entries()) choice.ariaPressed = String(index === chosen);
    view.setFollowing(chosen === 0);
  }
  choose(0);
  return element("div", { className: "segments", role: "group", ariaLabel: "View" }, ...choices);
}
