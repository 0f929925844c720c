/** The splats of a stream, on a stage. */

import { isMobile, type SplatMesh } from "@sparkjsdev/spark";
import type { Message } from "../stream.ts";
import { onAbort } from "../time.ts";
import { Cropping } from "./cropping.ts";
import { SplatRows } from "./rows.ts";
import type { Stage } from "./stage.ts";

/** A finished scene's most visible splats come first, so the rest are the ones to do without. */
export const MAX_SPLATS = isMobile() ? 1_000_000 : 4_000_000;

export class StreamedSplats {
  readonly cropping = new Cropping();
  /** Whether all of the latest snapshot is here. */
  whole = false;
  private shown?: SplatRows;
  /** The same as `shown`, except while a snapshot that will replace it is on its way. */
  private written?: SplatRows;
  private growsFromNothing = false;

  constructor(private readonly stage: Stage) {
    stage.canvas.addEventListener("webglcontextrestored", () => this.redraw());
    onAbort(stage.signal, () => {
      for (const rows of new Set([this.shown, this.written])) rows?.dispose();
    });
  }

  get mesh(): SplatMesh | null {
    return this.shown?.count ? this.shown.mesh : null;
  }

  take(message: Exclude<Message, { kind: "status" }>): void {
    if (message.kind === "snapshot") {
      if (this.written !== this.shown) this.written?.dispose();
      this.written = new SplatRows(message.count, message.degree, MAX_SPLATS, this.cropping.modifier);
      this.whole = !message.count;
      this.growsFromNothing = !message.count;
    } else {
      this.written?.apply(message.removed, message.splats);
      this.whole = !message.awaited;
    }
    if (this.written && this.written !== this.shown && this.isWorthShowing(this.written)) {
      this.shown?.dispose();
      this.shown = this.written;
      this.stage.world.add(this.shown.mesh);
    }
    if (this.written === this.shown) this.stage.invalidate();
  }

  redraw(): void {
    this.shown?.mesh.updateVersion();
    this.stage.invalidate();
  }

  /** A first scene draws as it comes. A later one waits until it can take the place of the one on screen. */
  private isWorthShowing(next: SplatRows): boolean {
    if (!this.shown?.count) return true;
    return this.growsFromNothing ? next.count > this.shown.count / 2 : this.whole;
  }
}
