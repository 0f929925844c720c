/** Fades or hides the splats outside a box, as they are drawn. */

import { dyno } from "@sparkjsdev/spark";
import { type Box3, Vector3 } from "three";

export class Cropping {
  /** In the stage's axes. */
  box: Box3 | null = null;
  private readonly min = new dyno.DynoVec3({ value: new Vector3() });
  private readonly max = new dyno.DynoVec3({ value: new Vector3() });
  private readonly outside = new dyno.DynoFloat({ value: 1 });

  readonly modifier = dyno.dynoBlock({ gsplat: dyno.Gsplat }, { gsplat: dyno.Gsplat }, ({ gsplat }) => {
    const fade = dyno.dyno({
      inTypes: { gsplat: dyno.Gsplat, min: "vec3", max: "vec3", outside: "float" },
      outTypes: { gsplat: dyno.Gsplat },
      inputs: { gsplat, min: this.min, max: this.max, outside: this.outside },
      statements: ({ inputs, outputs }) => [
        `${outputs.gsplat} = ${inputs.gsplat};`,
        `vec3 centre = ${inputs.gsplat}.center;`,
        `if (clamp(centre, ${inputs.min}, ${inputs.max}) != centre) ${outputs.gsplat}.rgba *= ${inputs.outside};`,
      ],
    });
    return { gsplat: fade.outputs.gsplat };
  });

  /** `outside`: how much of the rest still shows, from 0 to 1. */
  set(box: Box3 | null, outside: number): void {
    this.box = box;
    this.outside.value = box ? outside : 1;
    if (!box) return;
    this.min.value.copy(box.min);
    this.max.value.copy(box.max);
  }
}
