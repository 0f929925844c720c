/** One scan, in whatever state: watched live, being processed, finished, interrupted or failed. */

import { type FeedListener, followScan, type Status } from "../box/feed.ts";
import { hasStatus } from "../box/http.ts";
import { changeScan, getScan, isRunning, type Scan } from "../box/scans.ts";
import { go, goInstead, LIBRARY, reopen } from "../routes.ts";
import { NO_WEBGL, type SceneView } from "../scene/view.ts";
import { type Action, button, iconButton } from "../ui/buttons.ts";
import { type Child, div, element, fill, setText } from "../ui/dom.ts";
import type { IconName } from "../ui/icons.ts";
import { notice } from "../ui/notice.ts";
import { sentence, toast } from "../ui/toast.ts";
import { STATE_NAMES, splatCount } from "../ui/words.ts";
import { findAr } from "../viewer/ar.ts";
import { crop } from "../viewer/crop.ts";
import { offerDownloads } from "../viewer/downloads.ts";
import { manage } from "../viewer/manage.ts";
import { measure } from "../viewer/measure.ts";
import { modeSwitch } from "../viewer/modes.ts";
import { offerSharing } from "../viewer/sharing.ts";
import { Showroom } from "../viewer/showroom.ts";
import { failedNotice, interruptedCard, offerImprove, pausedCard, problemCard, WorkCard } from "../viewer/states.ts";
import type { Workbench } from "../viewer/workbench.ts";

export async function showViewer(main: HTMLElement, id: string, signal: AbortSignal): Promise<void> {
  const [scan, showInAr] = await Promise.all([getScan(id, signal), findAr()]);
  signal.throwIfAborted();
  await new Viewer(main, scan, showInAr, signal).follow();
}

class Viewer {
  private readonly showroom: Showroom;
  private readonly title = element("h1");
  private readonly subtitle = element("small", { role: "status" });
  private readonly work = new WorkCard();
  private readonly view: SceneView | null;
  private readonly modes: Child;
  private status: Status = {};
  private streaming = true;
  /** What the panel was last filled for. */
  private filledFor = "";

  constructor(
    main: HTMLElement,
    private scan: Scan,
    private readonly showInAr: ((scan: Scan) => unknown) | null,
    private readonly signal: AbortSignal,
  ) {
    const outcomes = { changed: () => this.reread(), deleted: () => goInstead(LIBRARY) };
    const header = [
      iconButton("All scans", "back", () => go(LIBRARY)),
      div("words", this.title, this.subtitle),
      iconButton("Options", "more", () => manage(this.scan, outcomes)),
    ];
    this.showroom = new Showroom(main, header, signal);
    this.view = this.showroom.view;
    this.modes = this.view && modeSwitch(this.view);
    // Another device may have changed the scan meanwhile.
    document.addEventListener("visibilitychange", () => document.hidden || this.reread().catch(() => {}), { signal });
    this.applyEdits();
    this.refresh();
  }

  async follow(): Promise<void> {
    const listener: FeedListener = {
      status: (status) => this.take(status),
      splats: (message) => {
        this.view?.takeSplats(message);
        this.refresh();
      },
      connected: (connected) =>
        setText(this.showroom.banner, connected ? "" : "Lost touch with the box. Reconnecting…"),
    };
    this.streaming = true;
    try {
      await followScan(this.scan.id, listener, this.signal);
      await this.reread();
    } catch (error) {
      if (hasStatus(error, 404)) throw error;
      fill(this.showroom.banner, sentence(error), button("Try again", reopen));
    }
    this.streaming = false;
    this.refresh();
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
    this.applyEdits();
    this.refresh();
  }

  private refresh(): void {
    const { name, state, problem, scale, crop, finished, counts, read_only } = this.scan;
    const { splats = counts.splats } = this.status;
    const hasScene = Boolean(this.view?.splats.mesh);
    const size = scale === null ? !read_only && "size is a guess" : "life-size";
    const facts = [
      state !== "done" && STATE_NAMES[state],
      state !== "failed" && splats && splatCount(splats),
      state === "done" && size,
    ];
    document.title = `${name} · walksplat`;
    setText(this.title, name);
    setText(this.subtitle, facts.filter(Boolean).join(" · "));
    // The box may be this very computer, and needs the time more.
    this.view?.stage.setRest(Number(isRunning(state)));
    this.showroom.frame.classList.toggle("striped", state === "live");
    this.work.show(this.scan, { ...this.scan.progress, ...this.status });

    const situation = JSON.stringify([name, state, problem, crop, finished, hasScene, this.isPaused, this.streaming]);
    if (situation === this.filledFor || this.showroom.isLent) return;
    this.filledFor = situation;
    fill(this.showroom.middle, this.message(hasScene));
    fill(this.showroom.panel, ...this.controls(hasScene));
  }

  /** The scan is live, but its phone has gone quiet. A new one is given a few seconds, which `problem` marks. */
  private get isPaused(): boolean {
    const { state, video, frames, problem } = this.status;
    return state === "live" && video === false && Boolean(frames || problem);
  }

  private message(hasScene: boolean): Child {
    const { state, crop } = this.scan;
    if (state === "failed") return failedNotice(this.scan);
    if (!this.view) return notice("warning", "No 3D view", NO_WEBGL);
    if (hasScene) {
      const empty = crop && !this.streaming && !this.view.holdsSplats(this.view.toStage(crop));
      return empty && notice("crop", "The crop box is empty", "Open Crop to move it, or to remove it.");
    }
    if (state === "live") return notice("walk", "Waiting for the first steps", "The scene appears as the phone moves.");
    return this.streaming && div("spinner");
  }

  private controls(hasScene: boolean): Child[] {
    const { scan } = this;
    switch (scan.state) {
      case "live":
        return [this.isPaused ? pausedCard(scan) : hasScene && this.modes];
      case "finishing":
        return [
          this.work.element,
          scan.finished && button("Download", this.afresh(offerDownloads), "plain", "download"),
        ];
      case "interrupted":
        return [!this.streaming && interruptedCard(scan)];
      case "done":
        return [problemCard(scan), this.toolbar(hasScene)];
      case "failed":
        return [];
    }
  }

  private toolbar(hasScene: boolean): HTMLElement {
    const { showInAr, streaming } = this;
    const editable = !this.scan.read_only;
    // The stream brings the subject, which the downloads and AR need too.
    const tool = (label: string, picture: IconName, action: Action, usable = true) =>
      Object.assign(button(label, action, "tool", picture), { disabled: streaming || !usable });
    const toCrop = this.afresh(() => this.use(crop));
    const share = (scan: Scan) => offerSharing(scan, () => this.change({ view: null }));
    return this.showroom.toolbar(
      tool("Measure", "measure", () => this.use(measure), hasScene),
      editable && tool("Crop", "crop", toCrop, hasScene),
      editable && tool("Improve", "improve", () => offerImprove(this.scan)),
      showInAr && Object.assign(tool("AR", "ar", this.afresh(showInAr)), { ariaLabel: "View in AR" }),
      tool("Download", "download", this.afresh(offerDownloads)),
      tool("Share", "share", this.afresh(share)),
    );
  }

  /** What a file will hold must be what the screen shows, so both start from the scan as it is now. */
  private afresh(action: (scan: Scan) => unknown): Action {
    return () => this.reread().then(() => action(this.scan));
  }

  private use(tool: (bench: Workbench) => void): void {
    const { scan } = this;
    this.showroom.lend(tool, { scan, change: scan.read_only ? null : (change) => this.change(change) }, () => {
      this.filledFor = "";
      this.applyEdits();
      this.refresh();
    });
  }

  private async change(change: Parameters<typeof changeScan>[1]): Promise<void> {
    await changeScan(this.scan.id, change);
    this.scan = { ...this.scan, ...change };
    this.applyEdits();
    this.refresh();
  }

  private async keepView(): Promise<void> {
    await this.change({ view: this.view?.savedView() });
    this.view?.resetView();
    toast("The scene now opens here, also for those you share it with.");
  }

  private applyEdits(): void {
    const { wayfinding, isLent } = this.showroom;
    const { scale, state, read_only } = this.scan;
    if (isLent || !wayfinding) return;
    wayfinding.scale = scale;
    wayfinding.keepView = state === "done" && !read_only ? () => this.keepView() : null;
    this.view?.takeEdits(this.scan);
  }
}
