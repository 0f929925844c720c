/** A shared page: the app's viewer, on a scene that came with it. It knows of no box. */

import type { Status } from "../box/feed.ts";
import type { Scan } from "../box/scans.ts";
import { MAX_SPLATS } from "../scene/streamed.ts";
import { NO_WEBGL, type SceneView } from "../scene/view.ts";
import { StreamDecoder } from "../stream.ts";
import { button, iconButton } from "../ui/buttons.ts";
import { type Child, div, element, fill, setText } from "../ui/dom.ts";
import { sentence } from "../ui/toast.ts";
import { measure } from "../viewer/measure.ts";
import { hasQuickLook, quickLookLink } from "../viewer/quick-look.ts";
import { Showroom } from "../viewer/showroom.ts";
import { embedded } from "./embedded.ts";

type Edits = Pick<Scan, "scale" | "crop" | "view">;

const NOT_HOSTED = "The scene did not load. This folder works from a web host; a page in one file works anywhere.";
const DAMAGED = "This file is incomplete. Ask for it again.";

/** In a folder on a web host, the script's tag names the other files. */
const files = (document.currentScript as HTMLElement).dataset;
const poster = document.getElementById("poster") as HTMLElement;

async function* sceneBytes(): AsyncGenerator<Uint8Array> {
  if (!files.scene) return yield embedded("scene");
  const response = await fetch(files.scene).catch(() => null);
  const reader = response?.ok && response.body?.getReader();
  if (!reader) throw new Error(NOT_HOSTED);
  for (let read = await reader.read(); !read.done; read = await reader.read()) yield read.value;
}

async function load(view: SceneView): Promise<Edits> {
  const decoder = new StreamDecoder(MAX_SPLATS);
  let edits: Edits | undefined;
  for await (const bytes of sceneBytes()) {
    for (const message of decoder.push(bytes)) {
      if (message.kind !== "status") view.takeSplats(message);
      else {
        edits = message.status as Status & Edits;
        view.takeEdits(edits);
        view.takeStatus(message.status);
      }
    }
  }
  if (!edits || !view.splats.whole) throw new Error(DAMAGED);
  return edits;
}

/** The phone's own AR viewer fetches the mesh from the host. */
function arButton(): Child {
  if (!files.usdz || !files.glb) return null;
  let link = quickLookLink(files.usdz);
  if (/\bAndroid\b/.test(navigator.userAgent)) {
    const query = new URLSearchParams({ file: new URL(files.glb, location.href).href, mode: "ar_preferred" });
    const intent = "scheme=https;package=com.google.android.googlequicksearchbox;action=android.intent.action.VIEW";
    link = element("a", {
      href: `intent://arvr.google.com/scene-viewer/1.0?${query}#Intent;${intent};end;`,
      hidden: true,
    });
  } else if (!hasQuickLook()) return null;
  document.body.append(link);
  return button("View in AR", () => link.click(), "chip", "ar");
}

async function show(): Promise<void> {
  const enlarge = () =>
    document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
  const header = [
    div("words", element("h1", {}, document.title)),
    document.fullscreenEnabled && iconButton("Full screen", "fullScreen", enlarge),
  ];
  const showroom = new Showroom(document.querySelector("main") as HTMLElement, header, new AbortController().signal);
  const { view, wayfinding } = showroom;
  if (!view || !wayfinding) throw new Error(NO_WEBGL);
  showroom.panel.parentElement?.classList.toggle("embedded", top !== self);
  view.stage.afterDraw.add(() => {
    if (view.stage.spark.activeSplats && showroom.panel.isConnected) poster.hidden = true;
  });
  const scan = await load(view);
  wayfinding.scale = scan.scale;
  const rest = () => fill(showroom.panel, div("tools", wayfinding.buttons));
  const toMeasure = () => showroom.lend(measure, { scan, change: null }, rest);
  // A guessed size would mislead someone who did not make the scan.
  const extras = [scan.scale !== null && button("Measure", toMeasure, "chip", "measure"), arButton()];
  wayfinding.buttons.append(...extras.filter((extra) => extra instanceof Node));
  rest();
}

show().catch((error) => {
  document.querySelector("main")?.remove();
  setText(poster.querySelector("figcaption") as HTMLElement, sentence(error));
  poster.hidden = false;
});
