// Plays gestures to the viewer's rigs, and prints the camera after each.

import { readFileSync } from "node:fs";
import { boxOf, sightOf } from "../../../edge/web/src/moving/layout.ts";
import { Tourist } from "../../../edge/web/src/moving/tourist.ts";

const { layout, crop, saved, frustum, gestures } = JSON.parse(readFileSync(0, "utf8"));
const place = { layout, crop: crop && boxOf(crop), saved: saved && sightOf(saved) };
const tourist = Tourist.visiting(place, frustum);

const cameras = gestures.map(([kind, x, y, seconds]) => {
  if (kind === "tap") tourist.tap(x, y);
  else if (kind === "tour") tourist.setTouring(true);
  else if (kind === "above") tourist.setAbove(!tourist.above);
  else tourist.rig[kind](x, y);
  for (let left = seconds; left > 0; left -= 0.05) tourist.rig.advance(0.05);
  tourist.rig.halt();
  const { stance, halfHeight } = tourist.rig;
  return { kind: tourist.rig.kind, pose: [...stance.eye, ...stance.rotation], halfHeight };
});
console.log(JSON.stringify(cameras));
