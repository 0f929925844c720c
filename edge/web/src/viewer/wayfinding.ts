/** What keeps a visitor from getting lost: a first hint, a tour, a view from above with its scale, and the way back. */

import { recall, remember } from "../memory.ts";
import { onScreen, pin } from "../scene/screen.ts";
import type { SceneView } from "../scene/view.ts";
import { type Action, button } from "../ui/buttons.ts";
import { div, element, setText } from "../ui/dom.ts";
import { roundLength } from "../ui/lengths.ts";

const BY_FINGER = matchMedia("(pointer: coarse)").matches;
const HINTS = {
  orbit: `Drag to turn it. ${BY_FINGER ? "Pinch" : "Scroll"} to come closer.`,
  walk: `Drag to look round. ${BY_FINGER ? "Tap" : "Click"} the floor to walk there.`,
  overhead: `${BY_FINGER ? "Tap" : "Click"} a place to stand there.`,
};
const LONGEST_BAR_PIXELS = 120;

export class Wayfinding {
  /** Metres per scene unit, or null while that is a guess. */
  scale: number | null = null;
  /** Makes the present view the one that the scene opens on. Null where that cannot be kept. */
  keepView: Action | null = null;
  private readonly tour = button("Tour", () => this.toggleTour(), "chip", "play");
  private readonly stop = button("Stop tour", () => this.toggleTour(), "chip", "pause");
  private readonly above = button("From above", () => this.toggleAbove(), "chip", "plan");
  private readonly back = button("Back to start", () => this.goBack(), "chip", "home");
  private readonly keep = button("Start here", () => this.keepView?.(), "chip", "bookmark");
  private readonly hint = element("p", { className: "pill hint", role: "status", hidden: true });
  private readonly here = element("div", { className: "pin here", role: "img", ariaLabel: "Where you stood" });
  private readonly bar = element("div", { className: "scale-bar", role: "img" });
  readonly buttons = div("ways", this.tour, this.stop, this.above);
  /** Lies over the picture. */
  readonly signs = div("signs", this.here, div("way-back", this.back, this.keep), this.bar, this.hint);
  /** The hint that is showing, and where the camera stood when it appeared. */
  private hinted: { kind: keyof typeof HINTS; stance: unknown } | null = null;

  constructor(private readonly view: SceneView) {
    view.stage.afterDraw.add(() => this.refresh());
    view.onWalk = (x, y) => {
      const ripple = div("pin ripple");
      ripple.style.translate = `${x}px ${y}px`;
      this.signs.querySelector(".ripple")?.remove();
      this.signs.append(ripple);
    };
    this.refresh();
  }

  refresh(): void {
    const { navigation, lent, stage, isLive } = this.view;
    const { tourist, touched } = navigation;
    const [above, touring] = [tourist?.above, Boolean(tourist?.rig.touring)];
    const focused = document.activeElement;
    this.tour.hidden = !tourist || touring;
    this.stop.hidden = !touring;
    if (focused === this.tour || focused === this.stop) (touring ? this.stop : this.tour).focus();
    this.above.hidden = !tourist?.hasPlan;
    this.above.ariaPressed = String(Boolean(above));
    this.back.hidden = !tourist || !touched || lent;
    this.keep.hidden = this.back.hidden || !this.keepView || Boolean(above) || touring;
    pin(this.here, above && tourist ? onScreen(stage, tourist.grounded.stance.eye) : null);
    if (above && tourist)
      this.here.style.setProperty("--facing", `${above.stance.yaw - tourist.grounded.stance.yaw}rad`);
    this.bar.hidden = !above;
    if (above) this.showScale((above.span * (this.scale ?? 1)) / stage.canvas.clientHeight);
    this.showHint(lent || touring || isLive);
  }

  private showScale(metresPerPixel: number): void {
    const { metres, label } = roundLength(LONGEST_BAR_PIXELS * metresPerPixel);
    this.bar.style.width = `${metres / metresPerPixel}px`;
    setText(this.bar, this.scale === null ? `≈ ${label}` : label);
    this.bar.ariaLabel = `Scale: ${this.bar.textContent}`;
  }

  /** Each way of moving is explained until it has been tried once. */
  private showHint(busy: boolean): void {
    const { tourist, touched } = this.view.navigation;
    const { hinted } = this;
    const rig = tourist?.rig;
    const tried = hinted?.kind === "overhead" ? rig?.kind !== "overhead" : touched && rig?.kind === hinted?.kind;
    if (hinted && tried && !busy && rig?.stance !== hinted.stance) remember(`hinted-${hinted.kind}`, "yes");
    const due = rig && !busy && !recall(`hinted-${rig.kind}`);
    this.hinted = !due ? null : hinted?.kind === rig.kind ? hinted : { kind: rig.kind, stance: rig.stance };
    this.hint.hidden = !this.hinted;
    if (this.hinted) setText(this.hint, HINTS[this.hinted.kind]);
  }

  private toggleTour(): void {
    this.view.navigation.change((tourist) => tourist.setTouring(!tourist.rig.touring));
    this.refresh();
  }

  private toggleAbove(): void {
    this.view.navigation.change((tourist) => tourist.setAbove(!tourist.above));
    this.refresh();
  }

  private goBack(): void {
    this.view.resetView();
    this.view.navigation.fadeIn();
    this.view.stage.canvas.focus();
    this.refresh();
  }
}
