/** Says the one thing that the walker most needs to hear. */

import type { Status } from "../box/feed.ts";
import { scanPath } from "../box/scans.ts";
import { div, element, fill } from "../ui/dom.ts";
import { type IconName, icon } from "../ui/icons.ts";
import { showPicture } from "../ui/picture.ts";
import { HOLD_MINUTES } from "./holding.ts";
import type { Link } from "./session.ts";

export type Words = [picture: IconName, headline: string, detail?: string];

const ADVICE: Record<string, Words> = {
  step_sideways: ["sideways", "Step sideways", "Depth comes from moving, not from turning."],
  slow_down: ["slow", "Slow down", "The picture is blurring."],
  too_dark: ["dark", "Too dark", "Turn on a light, or move nearer to one."],
  low_texture: ["texture", "Too little texture", "Keep edges and patterns in view."],
  lost: ["lost", "Lost track", "Go back to where you saw this."],
};
const SEEKING: Words = ["lost", "Show it something that it knows", "Film a part that is in the scan already."];
const HOLDING = `Keep this page open: it holds what you film, for up to ${HOLD_MINUTES} minutes.`;
const TROUBLES: Partial<Record<Link, Words>> = {
  blocked: [
    "offline",
    "No video is reaching the box",
    "Its firewall may block UDP, or this Wi-Fi keeps devices apart, as guest networks do. Allow UDP, or change network.",
  ],
  cut: ["offline", "Connection lost. Reconnecting…", HOLDING],
  stalled: ["offline", "The video has stalled. Reconnecting…", HOLDING],
  noCamera: ["noCamera", "The camera has stopped", "Another app or a call may be using it. Close that to go on."],
};
const WAITS: Partial<Record<Link, Words>> = {
  connecting: ["phone", "Connecting to the box…"],
  waiting: ["phone", "The box is getting ready…"],
  behind: ["phone", "Catching up…", "The box is getting what you filmed meanwhile."],
};
const BEGINNING: Words = ["walk", "Walk slowly around your subject", "Keep it in the middle of the picture."];
const FILLING: Words = ["scan", "Fill in the stripes", "They mark what has not been scanned yet."];
const FILLING_MS = 6000;
/** Advice stays long enough to be read, and a suggestion long enough to be followed. */
const [LINGER_MS, SUGGESTION_MS] = [1500, 3000];

export interface Situation {
  scan: string;
  link: Link;
  /** Of trouble with the camera. */
  cause?: string;
  status: Status;
  suggestion?: Words;
}

export class Guide {
  readonly element = element("div", { className: "guide", role: "status" });
  private said = "";
  private keptUntil = 0;
  private firstSplats = Infinity;

  constructor(private readonly signal: AbortSignal) {}

  show({ scan, link, cause, status, suggestion }: Situation): void {
    const now = performance.now();
    if (status.splats) this.firstSplats = Math.min(this.firstSplats, now);
    const trouble = TROUBLES[link];
    const advice = ADVICE[status.advice ?? ""] ?? (status.apart && ADVICE.lost);
    if (trouble) this.say([trouble[0], trouble[1], (link === "noCamera" && cause) || trouble[2]], true);
    else if (status.problem && link === "waiting") this.say(["warning", status.problem], true);
    else if (link !== "sending") this.say(WAITS[link]);
    else if (advice) {
      const keyframe = advice === ADVICE.lost ? status.last_keyframe : null;
      const seeking = advice === ADVICE.lost && status.purpose === "add" && !status.posed;
      const picture = keyframe == null ? null : scanPath(scan, `/keyframes/${keyframe}.jpg`);
      this.say(seeking ? SEEKING : advice, true, picture);
      this.keptUntil = now + LINGER_MS;
    } else if (now < this.keptUntil) return;
    else if (!status.splats) this.say(BEGINNING);
    else if (now - this.firstSplats < FILLING_MS) this.say(FILLING);
    else if (this.say(suggestion)) this.keptUntil = now + SUGGESTION_MS;
  }

  /** Gives whether that was news. */
  private say(words?: Words, urgent = false, picturePath: string | null = null): boolean {
    if (String(words) === this.said) return false;
    this.said = String(words);
    this.keptUntil = 0;
    this.element.classList.toggle("urgent", urgent);
    if (!words) {
      fill(this.element);
      return true;
    }
    const [symbol, headline, detail] = words;
    const picture = element("img", { alt: "The last view that the box recognised", hidden: true });
    const text = div("words", element("strong", {}, headline), detail && element("small", {}, detail));
    fill(this.element, icon(symbol), text, picture);
    if (picturePath) void showPicture(picture, picturePath, this.signal);
    return true;
  }
}
