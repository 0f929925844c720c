/** Scanning: the growing scene, the camera beside it, advice, and "Finish". */

import { followScan, type Status } from "../box/feed.ts";
import { type BoxError, hasStatus } from "../box/http.ts";
import { cancelWork, deleteScan, finishScan, getScan } from "../box/scans.ts";
import { stayAwake } from "../capture/awake.ts";
import { CameraError } from "../capture/camera.ts";
import { CoverageMap } from "../capture/coverage.ts";
import { Guide } from "../capture/guide.ts";
import { type Link, Session } from "../capture/session.ts";
import type { Wish } from "../capture/uplink.ts";
import { captureOf, goInstead, LIBRARY, reopen, viewerOf } from "../routes.ts";
import { NO_WEBGL, SceneView } from "../scene/view.ts";
import { repeat, within } from "../time.ts";
import { button, iconButton } from "../ui/buttons.ts";
import { div, element, fill, setText } from "../ui/dom.ts";
import { notice } from "../ui/notice.ts";
import { askFirst } from "../ui/sheet.ts";
import { report, sentence, toast } from "../ui/toast.ts";
import { clock, counted, splatCount } from "../ui/words.ts";
import { modeSwitch } from "../viewer/modes.ts";

/** The preview rests at least as long as it draws, and up to this much longer when the video encoder starves. */
const [LEAST_REST, MOST_REST] = [1, 16];
const TICK_MS = 500;

/** Starts a scan, goes on with a live one, or adds to a finished one. */
export async function showCapture(main: HTMLElement, wish: Wish, signal: AbortSignal): Promise<void> {
  const life = within(signal);
  stayAwake(life.signal); // before the camera's prompt outlasts the tap
  const earlier = wish.scan ? await getScan(wish.scan, signal) : null;
  if (earlier && earlier.state !== "live") return goInstead(viewerOf(earlier.id));
  const giveUp = (explanation: HTMLElement) => {
    if (life.signal.aborted) return;
    life.abort();
    fill(main, explanation);
  };
  const screen = new CaptureScreen(Boolean(wish.add) || earlier?.progress?.purpose === "add", giveUp, life.signal);
  fill(main, screen.element);
  const insist = () => showCapture(main, { ...wish, insist: "1" }, signal);
  await screen.run(wish).catch((error) => giveUp(explain(error, wish, insist)));
}

function explain(error: unknown, { scan }: Wish, insist: () => unknown): HTMLElement {
  const back = button("All scans", () => goInstead(LIBRARY));
  if (hasStatus(error, 423) && scan) {
    const choices = [button("Take over", insist), button("Watch", () => goInstead(viewerOf(scan)), "primary")];
    const consequence = "If you take over, it is told to stop, and what it has not yet sent is left out.";
    return notice("phone", "Another device is filming this scan", consequence, ...choices);
  }
  if (hasStatus(error, 423)) {
    const consequence = `${sentence(error)} It may come back. If you start now, its scan ends with what the box has.`;
    return notice("phone", "End the other scan?", consequence, back, button("End it and start", insist, "danger"));
  }
  const choices = [back, button("Try again", reopen, "primary")];
  if (error instanceof CameraError) return notice("noCamera", "The camera is not available", error.message, ...choices);
  if (hasStatus(error, 0)) return notice("offline", "No connection", sentence(error), ...choices);
  const title = hasStatus(error, 503) ? "The box is busy" : "The scan did not start";
  return notice("warning", title, sentence(error), ...choices);
}

class CaptureScreen {
  private readonly video = element("video", { autoplay: true, muted: true, playsInline: true, ariaLabel: "Camera" });
  private readonly frame = div("stage striped");
  private readonly counter = div("pill counter", "0:00");
  private readonly apart = div("pill apart");
  private readonly modes = div("modes");
  private readonly map = new CoverageMap();
  private readonly finishButton = button("Finish", () => this.askToFinish(), "shutter");
  private readonly guide: Guide;
  private readonly session: Session;
  readonly element: HTMLElement;
  private view: SceneView | null = null;
  private scan = "";
  private link: Link = "connecting";
  private cause?: string;
  private status: Status = {};
  private prefersCamera = false;
  /** While the user is ending the scan, its end is no news. */
  private ending = false;

  constructor(
    private readonly adding: boolean,
    private readonly giveUp: (explanation: HTMLElement) => void,
    private readonly signal: AbortSignal,
  ) {
    this.guide = new Guide(signal);
    const link = (link: Link, cause?: string) => {
      Object.assign(this, { link, cause });
      this.refresh();
    };
    const starved = (starved: boolean) => this.pace(starved);
    this.session = new Session(this.video, { link, starved, ended: (refusal) => this.ended(refusal) }, signal);
    this.finishButton.disabled = true;
    const swap = button("Swap the camera and the scene", () => this.swap(), "swap");
    const discard = iconButton("Discard", "close", () => this.askToDiscard());
    const top = element("header", {}, discard, this.counter);
    const bottom = element("footer", {}, this.modes, this.map.element, this.finishButton, swap);
    this.element = div(
      "screen capture",
      this.frame,
      this.video,
      top,
      div("hints", this.guide.element, this.apart),
      bottom,
    );
    this.refresh();
  }

  async run(wish: Wish): Promise<void> {
    this.scan = await this.session.start(wish);
    history.replaceState(null, "", captureOf(this.scan));
    this.finishButton.disabled = false;
    addEventListener("beforeunload", (event) => this.session.unsent && event.preventDefault(), { signal: this.signal });

    this.view = SceneView.open(this.frame, this.signal);
    if (this.view) this.modes.append(modeSwitch(this.view));
    else toast(`${NO_WEBGL} Scanning still works.`);
    this.pace(false);
    void repeat(TICK_MS, this.signal, () => {
      const { splats } = this.status;
      setText(this.counter, `${clock(this.session.seconds)}${splats ? ` · ${splatCount(splats)}` : ""}`);
    });

    const splats = this.view?.takeSplats.bind(this.view) ?? (() => {});
    const status = (status: Status) => this.take(status);
    // Without its preview, the scan still goes on.
    await followScan(this.scan, { status, splats, connected: () => {} }, this.signal).catch(report);
  }

  private take(status: Status): void {
    this.status = status;
    if (status.state && status.state !== "live") {
      this.ended();
      return;
    }
    if (this.view && status.camera) {
      const { width, height } = status.camera;
      this.view.turned = (width - height) * (this.video.videoWidth - this.video.videoHeight) < 0;
    }
    this.view?.takeStatus(status);
    this.map.show(status);
    this.refresh();
  }

  /** Parts of the walk that have not joined the scene. */
  private get strays(): number {
    return Math.max((this.status.segments ?? 1) - 1, Number(this.status.apart ?? false));
  }

  /** The scene leads once there is one, unless the walker has to find their way by the camera. */
  private refresh(): void {
    const { scan, link, cause, status, strays } = this;
    const hasScene = Boolean(this.view?.splats.mesh);
    const lost = status.advice === "lost" || status.apart;
    this.element.classList.toggle("has-scene", hasScene);
    this.element.classList.toggle("has-coverage", Boolean(status.coverage));
    this.element.classList.toggle("scene-leads", hasScene && !lost && link === "sending" && !this.prefersCamera);
    this.guide.show({ scan, link, cause, status, suggestion: this.map.advice });
    setText(this.apart, strays && !lost ? `Lost track earlier: ${counted(strays, "part")} not joined` : "");
  }

  private swap(): void {
    this.prefersCamera = !this.prefersCamera;
    this.refresh();
  }

  private pace(starved: boolean): void {
    if (!this.view) return;
    const { stage } = this.view;
    stage.setRest(Math.max(LEAST_REST, Math.min(MOST_REST, stage.rest * (starved ? 2 : 0.8))));
  }

  private askToFinish(): unknown {
    const finish = () =>
      this.end(viewerOf(this.scan), async () => {
        await this.session.flush();
        await finishScan(this.scan);
      });
    if (!this.strays && !(this.adding && !this.status.posed)) return finish();
    const consequence =
      "Part of your walk has not joined the scene, and may be left out. " +
      "To join it, walk slowly from there to something that you have scanned.";
    return askFirst("Finish with a part missing?", consequence, "Finish anyway", finish, "Go on scanning");
  }

  private askToDiscard(): void {
    const { scan, adding } = this;
    if (!scan) {
      goInstead(LIBRARY);
      return;
    }
    const erase = () =>
      (adding ? cancelWork : deleteScan)(scan).catch((error) => {
        if (!hasStatus(error, 404)) throw new Error(`It has not been erased. ${sentence(error)}`);
      });
    const [question, consequence] = adding
      ? ["Discard this walk?", "The scan stays as it was before."]
      : ["Discard this scan?", "What you have filmed so far will be erased."];
    askFirst(question, consequence, "Discard", () => this.end(adding ? viewerOf(scan) : LIBRARY, erase));
  }

  private async end(next: string, work: () => Promise<void>): Promise<void> {
    this.ending = true;
    try {
      await work();
    } finally {
      this.ending = false;
    }
    if (!this.signal.aborted) goInstead(next);
  }

  /** By the box, or by another device. */
  private ended(refusal?: BoxError): void {
    if (this.ending || this.signal.aborted) return;
    const { unsent } = this.session;
    const open = () => goInstead(viewerOf(this.scan));
    const back = button("All scans", () => goInstead(LIBRARY));
    const loss = unsent ? ` The last ${Math.round(unsent)} s that you filmed did not reach it.` : "";
    if (hasStatus(refusal, 404)) this.giveUp(notice("warning", "This scan was deleted", sentence(refusal), back));
    else if (hasStatus(refusal, 423)) {
      const advice = `The scan goes on from there, and this device has stopped filming.${loss}`;
      this.giveUp(notice("phone", "Another device has taken over", advice, back, button("Watch", open, "primary")));
    } else if (unsent) {
      const advice = `It was ended while this device was out of touch.${loss} You can add to it once it is finished.`;
      this.giveUp(notice("warning", "This scan has ended", advice, back, button("Open it", open, "primary")));
    } else open();
  }
}
