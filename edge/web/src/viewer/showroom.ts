/** The screen that shows a scene, in the app and in a shared page: the picture, the ways to move, and room for a tool. */

import { SceneView } from "../scene/view.ts";
import { within } from "../time.ts";
import { type Child, div, element, fill } from "../ui/dom.ts";
import { onEscape } from "../ui/escape.ts";
import { Wayfinding } from "./wayfinding.ts";
import type { Workbench } from "./workbench.ts";

export class Showroom {
  readonly frame = div("stage");
  readonly middle = div("middle");
  readonly panel = element("footer");
  readonly banner = element("p", { className: "banner", role: "alert" });
  readonly view: SceneView | null;
  readonly wayfinding: Wayfinding | null;
  private readonly overlay = div("overlay");

  constructor(
    main: HTMLElement,
    header: Child[],
    private readonly signal: AbortSignal,
  ) {
    const { frame, overlay, middle, banner, panel } = this;
    fill(main, div("screen viewer", frame, overlay, middle, element("header", {}, ...header), banner, panel));
    this.view = SceneView.open(frame, signal);
    this.wayfinding = this.view && new Wayfinding(this.view);
    if (this.wayfinding) overlay.before(this.wayfinding.signs);
  }

  get isLent(): boolean {
    return Boolean(this.view?.lent);
  }

  /** The tools, under the buttons for moving about. */
  toolbar(...tools: Child[]): HTMLElement {
    return div(
      "tools",
      this.wayfinding?.buttons,
      element("nav", { className: "toolbar", ariaLabel: "Tools" }, ...tools),
    );
  }

  /** Gives the panel and the taps to a tool. `returned` must fill the panel again. */
  lend(tool: (bench: Workbench) => void, work: Pick<Workbench, "scan" | "change">, returned: () => unknown): void {
    const { view, panel, overlay } = this;
    if (!view) return;
    const life = within(this.signal);
    const close = async () => {
      life.abort();
      fill(overlay);
      fill(panel);
      view.lent = false;
      view.stage.invalidate();
      await returned();
    };
    view.lent = true;
    view.navigation.tourist?.rig.halt();
    view.stage.invalidate();
    onEscape(life.signal, close);
    tool({ ...work, view, panel, overlay, signal: life.signal, close });
    view.stage.canvas.focus();
  }
}
