/** Stands a scene in the user's room: tap to place it, drag or twist to turn it, pinch to size it. */

import type { SplatMesh } from "@sparkjsdev/spark";
import { MathUtils, Mesh, MeshBasicMaterial, RingGeometry, Vector2 } from "three";
import { iconButton } from "../ui/buttons.ts";
import { div, element, setText } from "../ui/dom.ts";
import { onTap } from "./screen.ts";
import { Stage } from "./stage.ts";

const RADIANS_PER_PIXEL = 0.01;
const [SMALLEST, LARGEST] = [0.02, 20];
/** A pinch that ends this near to the scan's own size takes that size. */
const SNAP = 0.06;
/** Splats cost by the pixel, and gain little from more. */
const RESOLUTION = 0.6;

/** Must be called during a tap. Returns once AR has begun. The mesh is in metres, with its origin on the ground. */
export async function placeInRoom(mesh: SplatMesh, lifeSize: boolean): Promise<void> {
  const life = new AbortController();
  const hint = element("p", { className: "pill", role: "status" });
  const leave = iconButton("Leave AR", "close", () => session.end());
  const root = div("ar", leave, hint);
  document.body.append(root);
  life.signal.addEventListener("abort", () => root.remove());

  const options = { requiredFeatures: ["hit-test"], optionalFeatures: ["dom-overlay"], domOverlay: { root } };
  const session = await (navigator.xr as XRSystem).requestSession("immersive-ar", options).catch(() => {
    life.abort();
    throw new Error(
      "AR did not start. Allow it for this page, and check that Google Play Services for AR is installed.",
    );
  });
  // Last in line, so that three.js has let go of the session by then.
  session.addEventListener("end", () => setTimeout(() => life.abort()));

  const { renderer, scene, camera, spark } = new Stage(div(""), life.signal);
  const reticle = new Mesh(new RingGeometry(0.06, 0.075, 48).rotateX(-Math.PI / 2), new MeshBasicMaterial());
  mesh.visible = false;
  scene.add(mesh, reticle);
  life.signal.addEventListener("abort", () => {
    renderer.setAnimationLoop(null);
    mesh.dispose();
  });
  // Sorted by distance, splats hold still when the phone turns.
  Object.assign(spark, { sortRadial: true, preBlurAmount: 0.3 });
  renderer.xr.enabled = true;
  renderer.xr.setReferenceSpaceType("local");
  renderer.xr.setFramebufferScaleFactor(RESOLUTION);
  const surfaces = await session.requestHitTestSource?.({ space: await session.requestReferenceSpace("viewer") });

  const place = () => {
    if (!reticle.visible) return;
    mesh.position.copy(reticle.position);
    mesh.visible = true;
  };
  if (session.domOverlayState) onTap(root, life.signal, place);
  else session.addEventListener("select", place);
  turnAndSize(root, mesh);

  renderer.setAnimationLoop((_, frame) => {
    const space = renderer.xr.getReferenceSpace();
    const hit = surfaces && space && frame?.getHitTestResults(surfaces)[0]?.getPose(space);
    reticle.visible = Boolean(hit);
    if (hit) reticle.position.copy(hit.transform.position);
    const size = mesh.scale.x === 1 && lifeSize ? "Life-size" : `${Math.round(mesh.scale.x * 100)} %`;
    if (mesh.visible) setText(hint, `${size} · pinch to size, drag to turn`);
    else setText(hint, hit ? "Tap to place" : "Move the phone slowly over the floor or a table");
    renderer.render(scene, camera);
  });
  // Only now: a loop that is set afterwards runs on the page's clock as well.
  await renderer.xr.setSession(session);
}

function turnAndSize(surface: HTMLElement, mesh: SplatMesh): void {
  const fingers = new Map<number, Vector2>();
  surface.onpointerdown = (event) => fingers.set(event.pointerId, new Vector2(event.clientX, event.clientY));
  surface.onpointermove = (event) => {
    const finger = fingers.get(event.pointerId);
    if (!finger) return;
    const now = new Vector2(event.clientX, event.clientY);
    const other = [...fingers.values()].find((candidate) => candidate !== finger);
    if (other) {
      const [before, after] = [finger.clone().sub(other), now.clone().sub(other)];
      mesh.rotation.y -= after.angle() - before.angle();
      const grown = (mesh.scale.x * after.length()) / Math.max(1, before.length());
      mesh.scale.setScalar(MathUtils.clamp(grown, SMALLEST, LARGEST));
    } else {
      mesh.rotation.y += (now.x - finger.x) * RADIANS_PER_PIXEL;
    }
    finger.copy(now);
  };
  const lift = (event: PointerEvent) => {
    fingers.delete(event.pointerId);
    if (Math.abs(mesh.scale.x - 1) < SNAP) mesh.scale.setScalar(1);
  };
  surface.onpointerup = lift;
  surface.onpointercancel = lift;
}
