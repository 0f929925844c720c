import { element } from "./dom.ts";
import { ignoreSecondTaps } from "./double-tap.ts";
import { type IconName, icon } from "./icons.ts";
import { report } from "./toast.ts";

export type Action = () => unknown;

ignoreSecondTaps();

/** Ignores taps while its action runs, and tells the user when the action fails. */
export function button(label: string, action: Action, className = "plain", picture?: IconName): HTMLButtonElement {
  const made = element("button", { type: "button", className }, picture && icon(picture), element("span", {}, label));
  made.onclick = async () => {
    if (made.ariaBusy) return;
    made.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      report(error);
    }
    made.ariaBusy = null;
  };
  return made;
}

export function iconButton(label: string, picture: IconName, action: Action): HTMLButtonElement {
  return Object.assign(button(label, action, "round", picture), { title: label });
}
