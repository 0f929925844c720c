// Niantic's SPZ library.
//   read FILE                       prints the Gaussians as JSON, in PLY axes
//   write FILE VERSION [AXES]       takes such JSON on standard input
import { readFileSync, writeFileSync } from "node:fs";
import create from "@adobe/spz";

const FIELDS = ["positions", "scales", "rotations", "alphas", "colors", "sh"];
const [verb, file, version, axes] = process.argv.slice(2);
const spz = await create();

if (verb === "read") {
  const cloud = spz.loadSpzFromBuffer(readFileSync(file), { to: spz.CoordinateSystem.RDF });
  const finite = (value) => Math.max(-1e30, Math.min(1e30, value));
  console.log(JSON.stringify(Object.fromEntries(FIELDS.map((name) => [name, Array.from(cloud[name], finite)]))));
} else {
  const cloud = { ...JSON.parse(readFileSync(0, "utf8")), antialiased: false, extensions: [] };
  for (const name of FIELDS) cloud[name] = Float32Array.from(cloud[name]);
  if (axes) {
    const extension = new spz.SpzExtensionCoordinateSystemAdobe();
    extension.coordinateSystem = spz.CoordinateSystem[axes];
    cloud.extensions = [extension];
  }
  const options = { version: Number(version), from: spz.CoordinateSystem.RDF, sh1Bits: 5, shRestBits: 4 };
  writeFileSync(file, spz.saveSpzToBuffer(cloud, options));
}
