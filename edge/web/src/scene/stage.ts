/** The canvas. It draws only when something has changed, and can be made to rest between pictures. */

import { SparkRenderer } from "@sparkjsdev/spark";
import { Group, PerspectiveCamera, Quaternion, Scene, Vector3, WebGLRenderer } from "three";
import type { Triple } from "../box/scans.ts";
import { onAbort, sleep } from "../time.ts";
import { FloatTarget, matchTheFit } from "./float-target.ts";

/** Turns the box's axes (y down, z forward) into those of three.js (y up, z back), and back. */
export const FLIP = new Quaternion(1, 0, 0, 0);

const BOX_UP = new Vector3(0, -1, 0);
/** Square pixels that the fit added to each projected variance. */
const FITTED_BLUR = 0.3;
/** Sharper than this shows no more of a scan, and costs battery. */
const MAX_PIXELS = 1_500_000;
const RARE_SECONDS = 0.25;
/** A picture that took longer was held up by something else, such as a locked screen. */
const LONGEST_PICTURE_MS = 1000;
const REST_SLICE_MS = 250;

export class Stage {
  readonly renderer = new WebGLRenderer({ alpha: true, antialias: false });
  readonly scene = new Scene();
  readonly camera = new PerspectiveCamera(60, 1, 0.01, 10_000);
  /** Holds what is in the box's axes, and stands it upright. */
  readonly world = new Group();
  readonly spark: SparkRenderer = new SparkRenderer({
    renderer: this.renderer,
    // What Spark changes while it draws is in that picture already.
    onDirty: () => this.drawing || this.invalidate(),
    enableLod: false,
    accumExtSplats: true,
    sortRadial: false,
    blurAmount: 0,
    maxStdDev: Math.sqrt(2 * Math.log(255)),
    minAlpha: 1 / 255,
    maxPixelRadius: 8192,
    clipXY: 4,
  });
  /** Run before each picture, with the seconds since the last one. */
  readonly beforeDraw = new Set<(seconds: number) => void>();
  /** Run after each picture. */
  readonly afterDraw = new Set<() => void>();
  /** The focal length, in pixels, of the pictures that the scene was fitted to. */
  fittedFocal: number | null = null;
  /** How long to rest after a picture, as a multiple of the time that it took. */
  rest = 0;
  private readonly floatTarget = new FloatTarget(this.renderer);
  private drawing = false;
  private stale = false;
  private scheduled = false;
  private lastDrawn = 0;

  constructor(
    private readonly frame: HTMLElement,
    readonly signal: AbortSignal,
  ) {
    matchTheFit(this.spark);
    this.scene.add(this.spark, this.world);
    this.setUp([0, -1, 0]);
    frame.prepend(this.canvas);
    const resizing = new ResizeObserver(() => this.invalidate());
    resizing.observe(frame);
    onAbort(signal, () => {
      resizing.disconnect();
      this.spark.dispose();
      this.renderer.dispose();
      this.renderer.forceContextLoss();
    });
  }

  get canvas(): HTMLCanvasElement {
    return this.renderer.domElement;
  }

  get aspect(): number {
    return (this.frame.clientWidth || 1) / (this.frame.clientHeight || 1);
  }

  /** Says which way is up in the box's axes. */
  setUp(up: Triple): void {
    this.world.quaternion.setFromUnitVectors(new Vector3(...up).normalize(), BOX_UP).premultiply(FLIP);
    this.world.updateMatrixWorld();
  }

  setRest(rest: number): void {
    // Resting also lowers the resolution.
    if (!rest !== !this.rest) this.invalidate();
    this.rest = rest;
  }

  invalidate(): void {
    this.stale = true;
    if (this.scheduled) return;
    this.scheduled = true;
    this.canvas.ariaBusy = "true";
    requestAnimationFrame(() => this.tick());
  }

  private async tick(): Promise<void> {
    this.stale = false;
    if (!this.signal.aborted && !this.renderer.xr.isPresenting) {
      const began = performance.now();
      await this.draw((began - this.lastDrawn) / 1000);
      this.lastDrawn = began;
      if (this.rest) {
        await finished(this.renderer.getContext() as WebGL2RenderingContext);
        await this.restAfter(Math.min(performance.now() - began, LONGEST_PICTURE_MS));
      }
    }
    this.scheduled = false;
    if (this.stale) this.invalidate();
    else this.canvas.ariaBusy = String(this.spark.sorting);
  }

  /** Ends early if `rest` falls meanwhile. */
  private async restAfter(workMs: number): Promise<void> {
    const since = performance.now();
    const left = () => since + workMs * this.rest - performance.now();
    while (left() > 0 && !this.signal.aborted) await sleep(Math.min(left(), REST_SLICE_MS), this.signal);
  }

  private async draw(seconds: number): Promise<void> {
    const { scene, camera, spark } = this;
    camera.aspect = this.aspect;
    for (const prepare of this.beforeDraw) prepare(seconds);
    camera.updateProjectionMatrix();
    this.drawing = true;
    // Spark shows new splats a picture late, once they are sorted. When pictures are rare, the sort is worth a wait.
    spark.autoUpdate = !this.rest || seconds < RARE_SECONDS;
    if (!spark.autoUpdate) {
      scene.updateMatrixWorld();
      camera.updateMatrixWorld();
      await spark.update({ scene, camera }).catch(() => {}); // it fails only when the context has gone
      if (this.signal.aborted) return;
    }
    this.fitCanvas();
    // The fit's blur is part of the scene, so it grows with the picture: without it, surfaces show holes.
    const focal = (camera.projectionMatrix.elements[5] * this.canvas.height) / 2;
    spark.preBlurAmount = FITTED_BLUR * Math.max(1, focal / (this.fittedFocal ?? focal)) ** 2;
    this.floatTarget.draw(scene, camera);
    this.drawing = false;
    for (const follow of this.afterDraw) follow();
  }

  private fitCanvas(): void {
    const [width, height] = [this.frame.clientWidth || 1, this.frame.clientHeight || 1];
    const ratio = Math.min(this.rest ? 1 : devicePixelRatio, Math.sqrt(MAX_PIXELS / (width * height)));
    const [columns, rows] = [Math.round(width * ratio), Math.round(height * ratio)];
    if (columns !== this.canvas.width || rows !== this.canvas.height) this.renderer.setSize(columns, rows, false);
  }
}

/** Waits for the graphics chip without blocking the page. */
async function finished(gl: WebGL2RenderingContext): Promise<void> {
  const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
  gl.flush();
  while (fence && gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.UNSIGNALED) {
    await new Promise((wake) => setTimeout(wake, 4));
  }
  gl.deleteSync(fence);
}
