import type { Scan } from "../box/scans.ts";
import type { SceneView } from "../scene/view.ts";

/** What a tool works with. It fills `panel`, puts markers in `overlay`, and tidies up when `signal` aborts. */
export interface Workbench {
  scan: Pick<Scan, "scale" | "crop" | "subject">;
  /** Stores a change. Null where the scene cannot be changed. */
  change: ((change: Partial<Pick<Scan, "scale" | "crop">>) => Promise<void>) | null;
  view: SceneView;
  panel: HTMLElement;
  overlay: HTMLElement;
  signal: AbortSignal;
  /** Puts the tool away. */
  close(): Promise<void>;
}
