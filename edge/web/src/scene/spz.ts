import { SplatFileType, SplatMesh } from "@sparkjsdev/spark";

/** SPZ's axes are the stage's own. Spark's compact layout would round positions to millimetres, hence `extSplats`. */
export async function readSpz(file: Blob): Promise<SplatMesh> {
  const fileBytes = await file.arrayBuffer();
  return new SplatMesh({ fileBytes, fileType: SplatFileType.SPZ, extSplats: true }).initialized;
}
