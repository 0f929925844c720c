/** The first screen: the scans on the box, and the ways to make another. */

import { listScans, type Scan } from "../box/scans.ts";
import { askForMotion } from "../capture/gravity.ts";
import { ScanCard } from "../library/card.ts";
import { pickLens } from "../library/lenses.ts";
import { pickFiles } from "../library/upload.ts";
import { go, NEW_SCAN } from "../routes.ts";
import { onAbort, repeat } from "../time.ts";
import { button } from "../ui/buttons.ts";
import { div, element, fill, setText } from "../ui/dom.ts";
import { type IconName, icon } from "../ui/icons.ts";
import { sentence } from "../ui/toast.ts";

const REFRESH_MS = 2000;
/** With fewer scans there is nothing to search for. */
const SEARCH_FROM = 7;
const STEPS: [IconName, string, string][] = [
  ["scan", "Point at something", "An object, a room or a garden, in even light."],
  ["walk", "Walk slowly around it", "Move your feet, not just your wrist. The scene grows as you go."],
  ["ar", "Keep it in 3D", "Look around it, measure it, download it, or stand it in your room."],
];

/** Where the user was, for when they come back. */
const place = { search: "", scroll: 0 };

export function showLibrary(main: HTMLElement, signal: AbortSignal): void {
  const cards = new Map<string, ScanCard>();
  const grid = element("ul", { className: "grid", ariaLabel: "Scans" });
  const trouble = element("p", { className: "banner", role: "alert" });
  const welcome = Object.assign(introduction(), { hidden: true });
  const search = element("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search",
    value: place.search,
    hidden: true,
    oninput: filter,
  });
  const nothing = element("p", { className: "quiet", hidden: true }, "No scan has that name.");
  let shown = false;
  const start = () => {
    void askForMotion();
    go(NEW_SCAN);
  };
  const dock = element(
    "nav",
    { className: "dock", ariaLabel: "New scan" },
    button("Upload", () => pickFiles(), "tool", "upload"),
    button("Start scan", start, "primary large", "scan"),
    button("Lens", pickLens, "tool", "lens"),
  );

  function filter(): void {
    for (const card of cards.values()) card.filter(search.value);
    nothing.hidden = !search.value || [...cards.values()].some((card) => !card.element.hidden);
  }

  function show(scans: Scan[]): void {
    const listed = new Set(scans.map((scan) => scan.id));
    for (const [id, card] of cards) {
      if (listed.has(id)) continue;
      card.remove();
      cards.delete(id);
    }
    for (const [index, scan] of scans.entries()) {
      const card = cards.get(scan.id) ?? new ScanCard(scan, refresh, signal);
      cards.set(scan.id, card);
      card.show(scan);
      // A card that is moved loses the focus.
      if (grid.children[index] !== card.element) grid.insertBefore(card.element, grid.children[index] ?? null);
    }
    welcome.hidden = scans.length > 0;
    dock.hidden = scans.some((scan) => scan.read_only);
    search.hidden = scans.length < SEARCH_FROM && !search.value;
    filter();
    if (!shown) scrollTo(0, place.scroll);
    shown = true;
  }

  async function refresh(): Promise<void> {
    try {
      show(await listScans(signal));
      setText(trouble, "");
    } catch (error) {
      setText(trouble, sentence(error));
    }
  }

  const logo = element("img", {
    className: "logo",
    src: document.querySelector<HTMLLinkElement>("link[rel=icon]")?.href,
    alt: "",
  });
  const header = element("header", {}, logo, element("h1", {}, "walksplat"), search);
  fill(main, div("library", header, trouble, welcome, nothing, grid, dock));
  onAbort(signal, () => shown && Object.assign(place, { search: search.value, scroll: scrollY }));
  void repeat(REFRESH_MS, signal, () => document.hidden || refresh());
}

function introduction(): HTMLElement {
  const steps = STEPS.map(([picture, title, detail]) => {
    const words = div("words", element("strong", {}, title), element("small", {}, detail));
    return element("li", {}, div("emblem", icon(picture)), words);
  });
  return div("welcome", element("h2", {}, "Turn a short walk into a 3D scene"), element("ol", {}, ...steps));
}
