/** The camera's path: a line through the keyframes, and the phone itself. */

import { Group, Vector3 } from "three";
import type { Pose } from "../stream.ts";
import { Lines } from "./lines.ts";
import { place } from "./poses.ts";

const PATH_COLOUR = 0x5eead4;
/** As a share of how far the walk has gone. */
const PHONE_SIZE = 0.1;
const CORNERS = [
  [-1, -1],
  [1, -1],
  [1, 1],
  [-1, 1],
];

export class Trail {
  /** In the box's axes. */
  readonly group = new Group();
  private readonly path = new Lines(PATH_COLOUR);
  private readonly phone = new Lines(0xffffff);

  constructor() {
    const corners = CORNERS.map(([x, y]) => new Vector3(0.5 * x, 0.5 * y, 1));
    const edges = corners.flatMap((corner, index) => [new Vector3(), corner, corner, corners[(index + 1) % 4]]);
    this.phone.setEnds(edges);
    this.phone.visible = false;
    this.group.add(this.path, this.phone);
  }

  setPath(path: Pose[]): void {
    const places = path.map(place);
    const reach = Math.max(0, ...places.map(({ position }) => position.distanceTo(places[0].position)));
    this.phone.scale.setScalar(PHONE_SIZE * reach);
    const points = places.slice(1).flatMap(({ position }, index) => [places[index].position, position]);
    this.path.setEnds(points);
  }

  setPhone(pose: Pose | null): void {
    this.phone.visible = pose !== null;
    if (!pose) return;
    this.phone.position.fromArray(pose);
    this.phone.quaternion.fromArray(pose, 3);
  }
}
