/** One scan, in whatever state: watched live, being processed, finished, interrupted or failed. */

import { followScan, type Status } from "../box/feed.ts";
import { hasStatus } from "../box/http.ts";
import { finishScan, getScan, isRunning, refineScan, type Scan } from "../box/scans.ts";
import { askForMotion } from "../capture/gravity.ts";
import { captureOf, go, goInstead, LIBRARY, reopen } from "../routes.ts";
import { NO_WEBGL, SceneView } from "../scene/view.ts";
import { within } from "../time.ts";
import { button, iconButton } from "../ui/buttons.ts";
import { type Child, div, element, fill, setText } from "../ui/dom.ts";
import { notice } from "../ui/notice.ts";
import { Meter } from "../ui/sheet.ts";
import { report, sentence } from "../ui/toast.ts";
import { STATE_NAMES, splatCount, timeLeft } from "../ui/words.ts";
import { findAr } from "../viewer/ar.ts";
import { crop } from "../viewer/crop.ts";
import { offerDownloads } from "../viewer/downloads.ts";
import { askToDelete, manage } from "../viewer/manage.ts";
import { measure } from "../viewer/measure.ts";
import { modeSwitch } from "../viewer/modes.ts";
import type { Workbench } from "../viewer/workbench.ts";

export async function showViewer(main: HTMLElement, id: string, signal: AbortSignal): Promise<void> {
  const [scan, showInAr] = await Promise.all([getScan(id, signal), findAr()]);
  signal.throwIfAborted();
  await new Viewer(main, scan, showInAr, signal).follow();
}

class Viewer {
  private readonly frame = div("stage");
  private readonly overlay = div("overlay");
  private readonly middle = div("middle");
  private readonly panel = element("footer");
  private readonly title = element("h1");
  private readonly subtitle = element("small", { role: "status" });
  private readonly banner = element("p", { className: "banner", role: "alert" });
  private readonly meter = new Meter("Building your scene");
  private readonly view: SceneView | null;
  private readonly modes: Child;
  private status: Status = {};
  private tool?: AbortController;
  /** What the panel was last filled for. */
  private filledFor = "";

  constructor(
    main: HTMLElement,
    private scan: Scan,
    private readonly showInAr: ((scan: Scan) => unknown) | null,
    private readonly signal: AbortSignal,
  ) {
    const outcomes = { renamed: () => this.reread(), deleted: () => goInstead(LIBRARY) };
    const header = element(
      "header",
      {},
      iconButton("All scans", "back", () => go(LIBRARY)),
      div("words", this.title, this.subtitle),
      iconButton("Reset view", "home", () => this.view?.resetView()),
      iconButton("Options", "more", () => manage(this.scan, outcomes)),
    );
    fill(main, div("screen viewer", this.frame, this.overlay, this.middle, header, this.banner, this.panel));
    this.view = SceneView.open(this.frame, signal);
    this.modes = this.view && modeSwitch(this.view);
    this.applyCrop();
    this.refresh();
  }

  async follow(): Promise<void> {
    const listener = {
      status: (status: Status) => this.take(status),
      splats: (message: Parameters<SceneView["takeSplats"]>[0]) => {
        this.view?.takeSplats(message);
        this.refresh();
      },
      connected: (connected: boolean) =>
        setText(this.banner, connected ? "" : "Lost touch with the box. Reconnecting…"),
    };
    try {
      await followScan(this.scan.id, listener, this.signal);
      await this.reread();
    } catch (error) {
      if (hasStatus(error, 404)) throw error;
      fill(this.banner, sentence(error), button("Try again", reopen));
    }
  }

  private take(status: Status): void {
    this.status = status;
    const { state = this.scan.state, subject, problem = this.scan.problem } = status;
    this.scan = { ...this.scan, state, subject, problem };
    this.view?.takeStatus(status);
    this.refresh();
  }

  private async reread(): Promise<void> {
    this.scan = { ...(await getScan(this.scan.id, this.signal)), subject: this.scan.subject };
    this.filledFor = "";
    this.refresh();
  }

  private refresh(): void {
    const { name, state, scale, counts, read_only } = this.scan;
    const { fraction, seconds_left, video, splats = counts.splats } = this.status;
    const hasScene = Boolean(this.view?.splats.mesh);
    const arrived = this.view?.splats.arrived ?? 0;
    const size = scale === null ? !read_only && "size is a guess" : "life-size";
    const facts = [state !== "done" && STATE_NAMES[state], splats && splatCount(splats), state === "done" && size];
    document.title = `${name} · walksplat`;
    setText(this.title, name);
    setText(this.subtitle, facts.filter(Boolean).join(" · "));
    this.frame.classList.toggle("striped", state === "live");
    this.meter.set(fraction || null, seconds_left == null ? "" : timeLeft(seconds_left));

    const situation = JSON.stringify([
      state,
      this.scan.problem,
      hasScene,
      state === "live" && video,
      state === "done" && arrived === 1,
    ]);
    if (situation === this.filledFor || this.tool) return;
    this.filledFor = situation;
    fill(this.middle, this.message(hasScene, arrived));
    fill(this.panel, ...this.controls(hasScene, arrived));
  }

  private message(hasScene: boolean, arrived: number): Child {
    const { state, problem } = this.scan;
    if (state === "failed") {
      const remove = button("Delete", () => askToDelete(this.scan, () => goInstead(LIBRARY)), "danger");
      const home = button("Back to scans", () => goInstead(LIBRARY), "primary");
      return notice("warning", "This scan failed", problem ?? "The box's log says why.", remove, home);
    }
    if (!this.view) return notice("warning", "No 3D view", NO_WEBGL);
    if (hasScene) return null;
    if (state === "live") return notice("walk", "Waiting for the first steps", "The scene appears as the phone moves.");
    return (isRunning(state) || arrived < 1) && div("spinner");
  }

  private controls(hasScene: boolean, arrived: number): Child[] {
    const { id, state, problem } = this.scan;
    if (state === "done")
      return [problem && card("That did not complete", problem), this.toolbar(hasScene && arrived === 1)];
    if (state === "finishing") {
      return [
        div(
          "card",
          this.meter.element,
          element("p", { className: "quiet" }, problem ?? "You can close this page. The box carries on."),
        ),
      ];
    }
    if (state === "interrupted") {
      const finish = button("Finish this scan", () => this.refine(), "primary");
      return [card("This scan was interrupted", `${problem ?? ""} What was filmed is safe on the box.`, finish)];
    }
    if (state === "live" && this.status.video === false) {
      const resume = () => {
        void askForMotion();
        goInstead(captureOf(id));
      };
      const choices = [button("Finish", () => finishScan(id)), button("Go on scanning", resume, "primary")];
      return [card("No video is arriving", "Go on from this device, or finish with what there is.", ...choices)];
    }
    return [state === "live" && hasScene && this.modes];
  }

  private toolbar(isWhole: boolean): HTMLElement {
    const { showInAr, scan } = this;
    const sceneTools = [button("Measure", () => this.use(measure), "tool", "measure")];
    if (!scan.read_only) sceneTools.push(button("Crop", () => this.use(crop), "tool", "crop"));
    for (const tool of sceneTools) tool.disabled = !isWhole;
    return element(
      "nav",
      { className: "toolbar", ariaLabel: "Tools" },
      ...sceneTools,
      !scan.read_only && button("Improve", () => this.refine(), "tool", "improve"),
      showInAr && button("View in AR", () => showInAr(this.scan), "tool", "ar"),
      button("Download", () => offerDownloads(this.scan), "tool accent", "download"),
    );
  }

  private async refine(): Promise<void> {
    await refineScan(this.scan.id);
    this.status = {};
    await this.reread();
    this.follow().catch(report);
  }

  private use(tool: (bench: Workbench) => void): void {
    const { view, scan, panel, overlay } = this;
    if (!view) return;
    const life = within(this.signal);
    const close = async () => {
      life.abort();
      fill(overlay);
      view.lent = false;
      this.tool = undefined;
      this.filledFor = "";
      await this.reread().catch(report);
      this.applyCrop();
      this.refresh();
    };
    this.tool = life;
    view.lent = true;
    addEventListener("keydown", ({ key }) => key === "Escape" && close(), { signal: life.signal });
    tool({ scan, view, panel, overlay, signal: life.signal, close });
    view.stage.canvas.focus();
  }

  private applyCrop(): void {
    this.view?.setCrop(this.scan.crop && this.view.toStage(this.scan.crop));
  }
}

function card(title: string, text: string, ...choices: Child[]): HTMLElement {
  return div("card", element("h2", {}, title), element("p", {}, text), div("row", ...choices));
}
