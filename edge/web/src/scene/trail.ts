/** The camera's path: a line through the keyframes, each with a tick for where it looked, and the phone itself. */

import { BufferGeometry, Group, LineBasicMaterial, LineSegments, Vector3 } from "three";
import type { Pose } from "../stream.ts";
import { place } from "./poses.ts";

const PATH_COLOUR = 0x5eead4;
const CORNERS = [
  [-1, -1],
  [1, -1],
  [1, 1],
  [-1, 1],
];

export class Trail {
  /** In the box's axes. */
  readonly group = new Group();
  private readonly path = lines(PATH_COLOUR);
  private readonly phone = lines(0xffffff);
  private size = 0;

  constructor() {
    const corners = CORNERS.map(([x, y]) => new Vector3(0.5 * x, 0.5 * y, 1));
    const edges = corners.flatMap((corner, index) => [new Vector3(), corner, corner, corners[(index + 1) % 4]]);
    this.phone.geometry.setFromPoints(edges);
    this.phone.visible = false;
    this.group.add(this.path, this.phone);
  }

  setPath(path: Pose[]): void {
    const places = path.map(place);
    const reach = Math.max(0, ...places.map(({ position }) => position.distanceTo(places[0].position)));
    this.size = 0.08 * reach;
    const points = places.flatMap(({ position, forward }, index) => [
      places[Math.max(0, index - 1)].position,
      position,
      position,
      forward.multiplyScalar(0.5 * this.size).add(position),
    ]);
    this.path.geometry.dispose();
    this.path.geometry = new BufferGeometry().setFromPoints(points);
  }

  setPhone(pose: Pose | null): void {
    this.phone.visible = pose !== null;
    if (!pose) return;
    this.phone.position.fromArray(pose);
    this.phone.quaternion.fromArray(pose, 3);
    this.phone.scale.setScalar(this.size);
  }
}

/** Drawn over the splats, which leave no depth to hide behind. */
export function lines(color: number): LineSegments {
  const material = new LineBasicMaterial({ color, transparent: true, depthTest: false });
  return Object.assign(new LineSegments(new BufferGeometry(), material), { renderOrder: 1, frustumCulled: false });
}
