import type { Scan } from "../box/scans.ts";
import type { SceneView } from "../scene/view.ts";

/** What a tool works with. It fills `panel`, puts markers in `overlay`, and tidies up when `signal` aborts. */
export interface Workbench {
  scan: Scan;
  view: SceneView;
  panel: HTMLElement;
  overlay: HTMLElement;
  signal: AbortSignal;
  /** Puts the tool away, and reads the scan again. */
  close(): Promise<void>;
}
