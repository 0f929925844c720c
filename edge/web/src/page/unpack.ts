/** Starts a page that is one file. It carries the viewer compressed, which more than halves the file. */

import { gunzipSync, strFromU8 } from "fflate";
import { embedded } from "./embedded.ts";

const text = strFromU8(gunzipSync(embedded("viewer")));
document.body.append(Object.assign(document.createElement("script"), { text }));
