/** Blends splats as the box does: in sRGB values, and clipped only at the end. A canvas clips after every splat. */

import type { SparkRenderer } from "@sparkjsdev/spark";
import {
  type Camera,
  HalfFloatType,
  NearestFilter,
  NoBlending,
  type Scene,
  ShaderMaterial,
  UnsignedByteType,
  type WebGLRenderer,
  WebGLRenderTarget,
} from "three";
import { FullScreenQuad } from "three/addons/postprocessing/Pass.js";

export class FloatTarget {
  private readonly target: WebGLRenderTarget;
  private readonly copy: FullScreenQuad;

  constructor(private readonly renderer: WebGLRenderer) {
    const floats = ["EXT_color_buffer_float", "EXT_color_buffer_half_float"].some((name) =>
      renderer.extensions.has(name),
    );
    this.target = new WebGLRenderTarget(1, 1, {
      type: floats ? HalfFloatType : UnsignedByteType,
      depthBuffer: false,
      minFilter: NearestFilter,
      magFilter: NearestFilter,
    });
    this.copy = new FullScreenQuad(
      new ShaderMaterial({
        uniforms: { frame: { value: this.target.texture } },
        vertexShader: "void main() { gl_Position = vec4(position.xy, 0.0, 1.0); }",
        fragmentShader: `
          uniform sampler2D frame;
          void main() {
            vec4 blended = clamp(texelFetch(frame, ivec2(gl_FragCoord.xy), 0), 0.0, 1.0);
            // A page cannot show a colour brighter than its alpha.
            gl_FragColor = vec4(blended.rgb, max(max(blended.r, blended.g), max(blended.b, blended.a)));
          }`,
        blending: NoBlending,
        depthTest: false,
      }),
    );
  }

  draw(scene: Scene, camera: Camera): void {
    const { renderer, target } = this;
    target.setSize(renderer.domElement.width, renderer.domElement.height);
    renderer.setRenderTarget(target);
    renderer.render(scene, camera);
    renderer.setRenderTarget(null);
    this.copy.render(renderer);
  }
}

/** Makes Spark's shaders, which are pinned, draw as the fit did. */
export function matchTheFit({ material }: SparkRenderer): void {
  // The fit keeps splats whose centres lie outside the picture, and bounds their stretch.
  material.vertexShader = material.vertexShader.replace(
    "vec2 J2 = -(J1 * viewCenter.xy) * invZ;",
    `vec2 margin = 1.3 / vec2(projectionMatrix[0][0], projectionMatrix[1][1]);
     vec2 J2 = -J1 * clamp(viewCenter.xy * invZ, -margin, margin);`,
  );
  material.fragmentShader = material.fragmentShader.replace("if (encodeLinear)", "if (false)");
}
