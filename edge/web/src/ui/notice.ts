import { type Child, div, element } from "./dom.ts";
import { type IconName, icon } from "./icons.ts";

/** A message that takes the middle of the screen: what is the matter, what to do, and the means to do it. */
export function notice(picture: IconName, title: string, advice: string, ...actions: Child[]): HTMLElement {
  const words = element("div", { role: "alert" }, element("h2", {}, title), element("p", {}, advice));
  return div("notice", div("emblem", icon(picture)), words, div("row", ...actions));
}
