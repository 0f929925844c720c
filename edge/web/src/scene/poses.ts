import { Quaternion, Vector3 } from "three";
import type { Pose } from "../stream.ts";

/** In the box's axes. */
export function place(pose: Pose): { position: Vector3; rotation: Quaternion; forward: Vector3 } {
  const rotation = new Quaternion().fromArray(pose, 3).normalize();
  return { position: new Vector3().fromArray(pose), rotation, forward: new Vector3(0, 0, 1).applyQuaternion(rotation) };
}
