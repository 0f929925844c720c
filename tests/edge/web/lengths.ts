// Reads and writes lengths as the viewer does.

import { readFileSync } from "node:fs";
import * as lengths from "../../../edge/web/src/ui/lengths.ts";

const calls = JSON.parse(readFileSync(0, "utf8"));
console.log(JSON.stringify(calls.map(([name, ...given]) => lengths[name](...given))));
