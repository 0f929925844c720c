import { type Scan, scanPath } from "../box/scans.ts";
import { viewerOf } from "../routes.ts";
import { onAbort, within } from "../time.ts";
import { iconButton } from "../ui/buttons.ts";
import { div, element, setText } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { showPicture } from "../ui/picture.ts";
import { date, placeInLine, STATE_NAMES } from "../ui/words.ts";
import { manage, notes } from "../viewer/manage.ts";

/** A library can hold hundreds of scans, so only cards this near to the screen fetch their pictures. */
const NEAR = "100%";

export class ScanCard {
  readonly element: HTMLElement;
  private readonly thumbnail = element("img", { alt: "", hidden: true });
  private readonly badge = div("badge");
  private readonly name = element("strong");
  private readonly note = element("small", { className: "note" });
  private readonly menu: HTMLElement;
  private readonly life: AbortController;
  /** What the scan was when its thumbnail was last asked for. */
  private pictured = "";
  private near = false;

  constructor(
    private scan: Scan,
    refresh: () => unknown,
    signal: AbortSignal,
  ) {
    this.life = within(signal);
    this.menu = iconButton("Options", "more", () => manage(this.scan, { changed: refresh, deleted: refresh }));
    const words = div("words", this.name, element("small", {}, date(scan.created)), this.note);
    const link = element(
      "a",
      { href: viewerOf(scan.id) },
      div("thumbnail", icon("ar"), this.thumbnail),
      words,
      this.badge,
    );
    this.element = element("li", {}, link, this.menu);
    const moved = (sightings: IntersectionObserverEntry[]) => {
      this.near = sightings[sightings.length - 1].isIntersecting;
      this.fetchPicture();
    };
    const lookout = new IntersectionObserver(moved, { rootMargin: NEAR });
    lookout.observe(this.element);
    onAbort(this.life.signal, () => {
      lookout.disconnect();
      this.element.remove();
    });
  }

  show(scan: Scan): void {
    this.scan = scan;
    setText(this.name, scan.name);
    const ahead = scan.progress?.ahead;
    setText(this.badge, ahead ? placeInLine(ahead) : scan.state === "done" ? "" : STATE_NAMES[scan.state]);
    setText(this.note, notes(scan)[0] ?? "");
    this.badge.dataset.state = scan.state;
    this.menu.ariaLabel = `Options for ${scan.name}`;
    this.fetchPicture();
  }

  /** Hides it unless its name or date holds every word. */
  filter(search: string): void {
    const text = plain(`${this.scan.name} ${date(this.scan.created)}`);
    this.element.hidden = !plain(search)
      .split(/\s+/)
      .every((word) => text.includes(word));
  }

  remove(): void {
    this.life.abort();
  }

  /** The box draws a new one whenever it saves the scan. */
  private fetchPicture(): void {
    const { id, state, finished } = this.scan;
    if (!this.near || this.pictured === state + finished) return;
    this.pictured = state + finished;
    if (state !== "failed") void showPicture(this.thumbnail, scanPath(id, "/thumbnail.jpg"), this.life.signal);
  }
}

/** Without case, accents or the curly quotes that phones type. */
function plain(text: string): string {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[‘’]/g, "'").toLowerCase();
}
