/** Shows the screen that the address names. A screen tidies up when its signal aborts. */

import { offerToken } from "./box/token.ts";
import { reopen } from "./routes.ts";
import { showLibrary } from "./screens/library.ts";
import { showSignIn } from "./screens/signin.ts";
import { button } from "./ui/buttons.ts";
import { div, fill } from "./ui/dom.ts";
import { notice } from "./ui/notice.ts";
import { sentence } from "./ui/toast.ts";

const main = document.querySelector("main") as HTMLElement;
// These two bring the renderer, which is most of the app. It loads while the library is already showing.
const heavyScreens = Promise.all([import("./screens/capture.ts"), import("./screens/viewer.ts")]);
let current = new AbortController();

function nextScreen(): AbortSignal {
  current.abort();
  current = new AbortController();
  document.title = "walksplat";
  fill(main, div("spinner"));
  return current.signal;
}

function readAddress(): URLSearchParams {
  const address = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const token = address.get("token");
  if (token !== null) {
    // Out of the address bar, it stays out of screenshots and shared links.
    offerToken(token);
    address.delete("token");
    history.replaceState(null, "", `#${address}`.replaceAll("+", "%20"));
  }
  return address;
}

async function route(): Promise<void> {
  const signal = nextScreen();
  const address = readAddress();
  const [viewed, captured, added] = ["scan", "capture", "add"].map((key) => address.get(key));
  const wish = added ? { add: added } : captured ? { scan: captured } : {};
  try {
    if (!viewed && !added && captured === null) return showLibrary(main, signal);
    const [{ showCapture }, { showViewer }] = await heavyScreens;
    if (!signal.aborted) await (viewed ? showViewer(main, viewed, signal) : showCapture(main, wish, signal));
  } catch (error) {
    if (signal.aborted) return;
    nextScreen();
    const home = button("All scans", () => location.assign("#"));
    fill(main, notice("warning", "That did not open", sentence(error), home, button("Try again", reopen, "primary")));
  }
}

history.scrollRestoration = "manual"; // the library keeps its own place, as its cards come too late for the browser
addEventListener("hashchange", route);
addEventListener("unauthorized", () => {
  if (document.querySelector(".sign-in")) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  nextScreen();
  showSignIn(main);
});
void route();
