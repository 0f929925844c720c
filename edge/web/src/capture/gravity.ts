/** Which way is up, in the picture as it is sent. */

import type { Triple } from "../box/scans.ts";

const RADIANS = Math.PI / 180;

/** Must be called during a tap. A refusal is fine: the box then judges up from the walk. */
export async function askForMotion(): Promise<void> {
  const sensor = window.DeviceOrientationEvent as { requestPermission?(): Promise<string> } | undefined;
  await sensor?.requestPermission?.().catch(() => {});
}

/** Up for x right, y down, z forward, from the orientation sensor's angles and the screen's, all in degrees. */
export function upInPicture(beta: number, gamma: number, screenAngle: number, facesUser: boolean): Triple {
  const [pitch, roll, turn] = [beta * RADIANS, gamma * RADIANS, screenAngle * RADIANS];
  // The device's axes: x to its right edge, y to its top, z out of the screen.
  const [x, y, z] = [-Math.cos(pitch) * Math.sin(roll), Math.sin(pitch), Math.cos(pitch) * Math.cos(roll)];
  const right = x * Math.cos(turn) - y * Math.sin(turn);
  const top = x * Math.sin(turn) + y * Math.cos(turn);
  return facesUser ? [-right, -top, z] : [right, -top, -z];
}

export function watchGravity(signal: AbortSignal, facesUser: () => boolean, tell: (up: Triple) => void): void {
  const listener = ({ beta, gamma }: DeviceOrientationEvent) => {
    // Safari before 16.4 has no screen.orientation.
    const angle = screen.orientation?.angle ?? window.orientation;
    if (beta !== null && gamma !== null) tell(upInPicture(beta, gamma, angle, facesUser()));
  };
  addEventListener("deviceorientation", listener, { signal });
}
