import { Color, LinearSRGBColorSpace, type Vector3 } from "three";
import { LineMaterial } from "three/addons/lines/LineMaterial.js";
import { LineSegments2 } from "three/addons/lines/LineSegments2.js";
import { LineSegmentsGeometry } from "three/addons/lines/LineSegmentsGeometry.js";

/** Drawn over the splats, which leave no depth to hide behind. */
export class Lines extends LineSegments2 {
  constructor(rgb: number) {
    const color = new Color().setHex(rgb, LinearSRGBColorSpace); // the float target takes colours as they are
    super(undefined, new LineMaterial({ color, linewidth: 2.5, transparent: true, depthTest: false }));
    this.renderOrder = 1;
    this.setEnds([]);
  }

  /** Two points for each line. */
  setEnds(points: Vector3[]): void {
    this.geometry.dispose();
    this.geometry = new LineSegmentsGeometry().setPositions(points.flatMap((point) => point.toArray()));
  }
}
