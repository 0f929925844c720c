/** Says the one thing that the walker most needs to hear. */

import type { Status } from "../box/feed.ts";
import { scanPath } from "../box/scans.ts";
import { div, element, fill } from "../ui/dom.ts";
import { type IconName, icon } from "../ui/icons.ts";
import { showPicture } from "../ui/picture.ts";
import type { Link } from "./session.ts";

type Words = [picture: IconName, headline: string, detail?: string];

const ADVICE: Record<string, Words> = {
  step_sideways: ["sideways", "Step sideways", "Depth comes from moving, not from turning."],
  slow_down: ["slow", "Slow down", "The picture is blurring."],
  too_dark: ["dark", "Too dark", "Turn on a light, or move nearer to one."],
  low_texture: ["texture", "Too little texture", "Keep edges and patterns in view."],
  lost: ["lost", "Lost track", "Go back to where you saw this."],
};
const LINKS: Record<Exclude<Link, "sending">, Words> = {
  connecting: ["phone", "Connecting to the box…"],
  waiting: ["phone", "The box is getting ready…"],
  blocked: [
    "offline",
    "No video is reaching the box",
    "Its firewall may block UDP, or this Wi-Fi keeps devices apart, as guest networks do. Allow UDP, or change network.",
  ],
  lost: ["offline", "Connection lost. Reconnecting…", "Stay where you are, in reach of the Wi-Fi. The scan is safe."],
};
const BEGINNING: Words = ["walk", "Walk slowly around your subject", "Keep it in the middle of the picture."];
const FILLING: Words = ["scan", "Fill in the stripes", "They mark what has not been scanned yet."];
const FILLING_MS = 6000;
/** Advice stays long enough to be read. */
const LINGER_MS = 1500;

export class Guide {
  readonly element = element("div", { className: "guide", role: "status" });
  private words?: Words;
  private lastAdvised = -Infinity;
  private firstSplats = Infinity;

  constructor(private readonly signal: AbortSignal) {}

  show(scan: string, link: Link, status: Status): void {
    const now = performance.now();
    if (status.splats) this.firstSplats = Math.min(this.firstSplats, now);
    const advice = ADVICE[status.advice ?? ""];
    if (link === "blocked" || link === "lost") this.say(LINKS[link], true);
    else if (status.problem) this.say(["warning", status.problem], true);
    else if (link !== "sending") this.say(LINKS[link]);
    else if (advice) {
      this.lastAdvised = now;
      const keyframe = status.advice === "lost" ? status.last_keyframe : null;
      this.say(advice, true, keyframe == null ? null : scanPath(scan, `/keyframes/${keyframe}.jpg`));
    } else if (now - this.lastAdvised < LINGER_MS) return;
    else if (!status.splats) this.say(BEGINNING);
    else this.say(now - this.firstSplats < FILLING_MS ? FILLING : undefined);
  }

  private say(words?: Words, urgent = false, picturePath: string | null = null): void {
    if (words?.[1] === this.words?.[1]) return;
    this.words = words;
    this.element.classList.toggle("urgent", urgent);
    if (!words) {
      fill(this.element);
      return;
    }
    const [symbol, headline, detail] = words;
    const picture = element("img", { alt: "The last view that the box recognised", hidden: true });
    const text = div("words", element("strong", {}, headline), detail && element("small", {}, detail));
    fill(this.element, icon(symbol), text, picture);
    if (picturePath) void showPicture(picture, picturePath, this.signal);
  }
}
