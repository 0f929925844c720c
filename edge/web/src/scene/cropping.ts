/** Fades or hides the splats outside a box, and cuts a room open, as they are drawn. */

import { dyno } from "@sparkjsdev/spark";
import { type Box3, Matrix4, Vector3 } from "three";

export class Cropping {
  /** In the stage's axes. */
  box: Box3 | null = null;
  private readonly min = new dyno.DynoVec3({ value: new Vector3() });
  private readonly max = new dyno.DynoVec3({ value: new Vector3() });
  private readonly outside = new dyno.DynoFloat({ value: 1 });
  private readonly toCube = new dyno.DynoMat4({ value: new Matrix4().makeScale(0, 0, 0) });

  readonly modifier = dyno.dynoBlock({ gsplat: dyno.Gsplat }, { gsplat: dyno.Gsplat }, ({ gsplat }) => {
    const fade = dyno.dyno({
      inTypes: { gsplat: dyno.Gsplat, min: "vec3", max: "vec3", outside: "float", toCube: "mat4" },
      outTypes: { gsplat: dyno.Gsplat },
      inputs: { gsplat, min: this.min, max: this.max, outside: this.outside, toCube: this.toCube },
      statements: ({ inputs, outputs }) => [
        `${outputs.gsplat} = ${inputs.gsplat};`,
        `vec3 centre = ${inputs.gsplat}.center;`,
        `if (clamp(centre, ${inputs.min}, ${inputs.max}) != centre) ${outputs.gsplat}.rgba *= ${inputs.outside};`,
        `vec3 inCube = abs((${inputs.toCube} * vec4(centre, 1.0)).xyz);`,
        `if (max(inCube.x, max(inCube.y, inCube.z)) > 1.0) ${outputs.gsplat}.rgba.a = 0.0;`,
      ],
    });
    return { gsplat: fade.outputs.gsplat };
  });

  /** Shows only what a matrix takes into the cube from -1 to 1. */
  cutTo(toCube: Matrix4 | null): void {
    this.toCube.value.copy(toCube ?? new Matrix4().makeScale(0, 0, 0));
  }

  /** `outside`: how much of the rest still shows, from 0 to 1. */
  set(box: Box3 | null, outside: number): void {
    this.box = box;
    this.outside.value = box ? outside : 1;
    if (!box) return;
    this.min.value.copy(box.min);
    this.max.value.copy(box.max);
  }
}
