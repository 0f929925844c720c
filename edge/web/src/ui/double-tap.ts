/** A double tap counts once. Its first half often brings up something new, which the second would press unseen. */

export const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 40;

export function ignoreSecondTaps(): void {
  let last: MouseEvent | null = null;
  let byFinger = false;
  const controlOf = ({ target }: Event) => (target as Element).closest("button, a, label, summary, dialog");
  const judge = (click: MouseEvent) => {
    if (!click.detail) return; // a key or a script made it
    // A label passes its click on to its input.
    if (last?.timeStamp === click.timeStamp) return;
    const first = last;
    last = click;
    if (!first || !controlOf(click) || controlOf(click) === controlOf(first)) return;
    const soon = click.timeStamp - first.timeStamp < DOUBLE_TAP_MS;
    const near = Math.hypot(click.clientX - first.clientX, click.clientY - first.clientY) < DOUBLE_TAP_PIXELS;
    // Browsers count a mouse's clicks, but Safari does not count a finger's.
    if (byFinger ? soon && near : click.detail > 1) {
      click.preventDefault();
      click.stopPropagation();
    }
  };
  const note = ({ pointerType }: PointerEvent) => {
    byFinger = pointerType !== "mouse";
  };
  addEventListener("pointerdown", note, { capture: true });
  addEventListener("click", judge, { capture: true });
}
