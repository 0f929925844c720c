/** Finds where a ray meets the scene, blending along it as the renderer does, so that faint floaters are passed by. */

import type { SplatMesh } from "@sparkjsdev/spark";
import { Box3, Quaternion, type Ray, Vector3 } from "three";

const MIN_ALPHA = 0.02;
const MIN_COVER = 0.25;
/** Radians. A finger is not a point, and the smallest splats are drawn a pixel wide. */
const RAY_WIDTH = 0.002;

/** The ray, the crop and the answer are in the stage's axes. */
export function pick(mesh: SplatMesh, stageRay: Ray, crop: Box3 | null): Vector3 | null {
  mesh.updateWorldMatrix(true, false);
  const fromStage = mesh.matrixWorld.clone().invert();
  const ray = stageRay.clone().applyMatrix4(fromStage);
  const kept = crop?.clone().applyMatrix4(fromStage);
  const hits: { distance: number; alpha: number }[] = [];
  const [origin, direction, turn] = [new Vector3(), new Vector3(), new Quaternion()];

  mesh.forEachSplat((_, centre, scales, rotation, opacity) => {
    const along = origin.subVectors(centre, ray.origin).dot(ray.direction);
    if (along <= 0 || opacity < MIN_ALPHA) return;
    scales.max(direction.setScalar(along * RAY_WIDTH));
    if (ray.distanceSqToPoint(centre) > 9 * scales.lengthSq() || kept?.containsPoint(centre) === false) return;
    // In these axes the Gaussian is a unit ball.
    turn.copy(rotation).conjugate();
    origin.negate().applyQuaternion(turn).divide(scales);
    direction.copy(ray.direction).applyQuaternion(turn).divide(scales);
    const distance = -origin.dot(direction) / direction.lengthSq();
    const alpha = opacity * Math.exp(-0.5 * origin.addScaledVector(direction, distance).lengthSq());
    if (alpha > MIN_ALPHA && distance > 0) hits.push({ distance, alpha });
  });

  const cover = 1 - hits.reduce((clear, hit) => clear * (1 - hit.alpha), 1);
  if (cover < MIN_COVER) return null;
  let clear = 1;
  for (const hit of hits.sort((a, b) => a.distance - b.distance)) {
    clear *= 1 - hit.alpha;
    if (1 - clear >= cover / 2) return ray.at(hit.distance, origin).applyMatrix4(mesh.matrixWorld);
  }
  return null;
}

/** Whether any splat that shows has its centre in this box, which is in the stage's axes. */
export function holdsSplats(mesh: SplatMesh, box: Box3): boolean {
  mesh.updateWorldMatrix(true, false);
  const [splats, kept] = [mesh.extSplats, box.clone().applyMatrix4(mesh.matrixWorld.clone().invert())];
  for (let index = 0; splats && index < splats.numSplats; index++) {
    const { center, opacity } = splats.getSplat(index);
    if (opacity > MIN_ALPHA && kept.containsPoint(center)) return true;
  }
  return false;
}

const SAMPLES = 5000;
const STRAY_SHARE = 0.05;

/** The bounds of the bulk of the scene, in the stage's axes. A few splats always lie far out. */
export function bulk(mesh: SplatMesh): Box3 {
  const bounds = new Box3();
  const splats = mesh.extSplats;
  const count = splats?.numSplats ?? 0;
  const centres: Vector3[] = [];
  mesh.updateWorldMatrix(true, false);
  for (let index = 0; splats && index < count; index += Math.ceil(count / SAMPLES)) {
    const { center, opacity } = splats.getSplat(index);
    if (opacity > 0) centres.push(center.clone().applyMatrix4(mesh.matrixWorld));
  }
  if (!centres.length) return bounds;
  const strays = Math.floor(centres.length * STRAY_SHARE);
  for (const axis of ["x", "y", "z"] as const) {
    const sorted = Float32Array.from(centres, (centre) => centre[axis]).sort();
    bounds.min[axis] = sorted[strays];
    bounds.max[axis] = sorted[sorted.length - 1 - strays];
  }
  return bounds;
}
