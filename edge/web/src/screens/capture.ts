/** Scanning: the growing scene, the camera beside it, advice, and "Finish". */

import { followScan, type Status } from "../box/feed.ts";
import { hasStatus } from "../box/http.ts";
import { deleteScan, finishScan, getScan } from "../box/scans.ts";
import { CameraError } from "../capture/camera.ts";
import { CoverageRing } from "../capture/coverage.ts";
import { Guide } from "../capture/guide.ts";
import { type Link, Session } from "../capture/session.ts";
import { captureOf, goInstead, LIBRARY, reopen, viewerOf } from "../routes.ts";
import { NO_WEBGL, SceneView } from "../scene/view.ts";
import { repeat, within } from "../time.ts";
import { button, iconButton } from "../ui/buttons.ts";
import { div, element, fill, setText } from "../ui/dom.ts";
import { notice } from "../ui/notice.ts";
import { askFirst } from "../ui/sheet.ts";
import { report, sentence, toast } from "../ui/toast.ts";
import { clock, splatCount } from "../ui/words.ts";
import { modeSwitch } from "../viewer/modes.ts";

/** The preview rests at least as long as it draws, and up to this much longer when the video encoder starves. */
const [LEAST_REST, MOST_REST] = [1, 16];
const TICK_MS = 500;

/** Starts a scan, or goes on with the one named. */
export async function showCapture(main: HTMLElement, resumed: string | null, signal: AbortSignal): Promise<void> {
  const earlier = resumed ? await getScan(resumed, signal) : null;
  if (earlier && earlier.state !== "live") return goInstead(viewerOf(earlier.id));
  const life = within(signal);
  const screen = new CaptureScreen(life.signal);
  fill(main, screen.element);
  try {
    await screen.run(resumed);
  } catch (error) {
    if (life.signal.aborted) return;
    life.abort();
    fill(main, explain(error));
  }
}

function explain(error: unknown): HTMLElement {
  const choices = [button("All scans", () => goInstead(LIBRARY)), button("Try again", reopen, "primary")];
  if (error instanceof CameraError) return notice("noCamera", "The camera is not available", error.message, ...choices);
  if (hasStatus(error, 0)) return notice("offline", "No connection", sentence(error), ...choices);
  return notice(
    "warning",
    hasStatus(error, 503) ? "The box is busy" : "The scan did not start",
    sentence(error),
    ...choices,
  );
}

class CaptureScreen {
  private readonly video = element("video", { autoplay: true, muted: true, playsInline: true, ariaLabel: "Camera" });
  private readonly frame = div("stage striped");
  private readonly counter = div("pill counter", "0:00");
  private readonly modes = div("modes");
  private readonly ring = new CoverageRing();
  private readonly finishButton = button("Finish", () => this.finish(), "shutter");
  private readonly guide: Guide;
  readonly element: HTMLElement;
  private view: SceneView | null = null;
  private scan = "";
  private link: Link = "connecting";
  private status: Status = {};
  private prefersCamera = false;

  constructor(private readonly signal: AbortSignal) {
    this.guide = new Guide(signal);
    this.finishButton.disabled = true;
    const swap = button("Swap the camera and the scene", () => this.swap(), "swap");
    const discard = iconButton("Discard", "close", () => this.discard());
    const top = element("header", {}, discard, this.counter);
    const bottom = element("footer", {}, this.modes, this.ring.element, this.finishButton, swap);
    this.element = div("screen capture", this.frame, this.video, top, this.guide.element, bottom);
    this.refresh();
  }

  async run(resumed: string | null): Promise<void> {
    const session = new Session(
      {
        camera: (stream) => Object.assign(this.video, { srcObject: stream }),
        link: (link) => {
          this.link = link;
        },
        starved: (starved) => this.pace(starved),
        ended: () => this.leave(),
      },
      this.signal,
    );
    this.scan = await session.start(resumed);
    history.replaceState(null, "", captureOf(this.scan));
    this.finishButton.disabled = false;

    this.view = SceneView.open(this.frame, this.signal);
    if (this.view) this.modes.append(modeSwitch(this.view));
    else toast(`${NO_WEBGL} Scanning still works.`);
    this.pace(false);
    const began = performance.now();
    void repeat(TICK_MS, this.signal, () => {
      const { splats } = this.status;
      setText(this.counter, `${clock((performance.now() - began) / 1000)}${splats ? ` · ${splatCount(splats)}` : ""}`);
      this.refresh();
    });

    const status = (status: Status) => {
      session.videoArrives = status.video ?? true;
      this.take(status);
    };
    const splats = this.view?.takeSplats.bind(this.view) ?? (() => {});
    // Without its preview, the scan still goes on.
    await followScan(this.scan, { status, splats, connected: () => {} }, this.signal).catch(report);
  }

  private take(status: Status): void {
    this.status = status;
    if (status.state && status.state !== "live") {
      this.leave();
      return;
    }
    if (this.view && status.camera) {
      const { width, height } = status.camera;
      this.view.turned = (width - height) * (this.video.videoWidth - this.video.videoHeight) < 0;
    }
    this.view?.takeStatus(status);
    this.ring.show(status);
    this.refresh();
  }

  /** The scene leads once there is one, unless the walker has to find their way by the camera. */
  private refresh(): void {
    const hasScene = Boolean(this.view?.splats.mesh);
    const astray = this.status.advice === "lost" || this.link !== "sending";
    this.element.classList.toggle("has-scene", hasScene);
    this.element.classList.toggle("scene-leads", hasScene && !astray && !this.prefersCamera);
    this.guide.show(this.scan, this.link, this.status);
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

  private async finish(): Promise<void> {
    await finishScan(this.scan);
    this.leave();
  }

  private leave(): void {
    if (!this.signal.aborted) goInstead(viewerOf(this.scan));
  }

  private discard(): void {
    if (!this.scan) goInstead(LIBRARY);
    else askToDiscard(this.scan);
  }
}

function askToDiscard(scan: string): void {
  askFirst("Discard this scan?", "What you have filmed so far will be erased.", "Discard", async () => {
    // Leaving first keeps the scan's end from opening the viewer.
    goInstead(LIBRARY);
    await deleteScan(scan).catch(report);
  });
}
