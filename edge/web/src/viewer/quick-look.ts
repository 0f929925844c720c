/** Apple's AR viewer, which opens a USDZ mesh from a link. */

import { element } from "../ui/dom.ts";

/** Safari says that it can. */
export function safariHasQuickLook(): boolean {
  return element("a").relList.supports("ar");
}

/** Other browsers on an iPhone or iPad do not say so, but hand it the USDZ files that they download. */
export function hasQuickLook(): boolean {
  return safariHasQuickLook() || /\b(CriOS|EdgiOS|FxiOS)\//.test(navigator.userAgent);
}

/** Safari opens Quick Look for a link whose only child is a picture. */
export function quickLookLink(href: string): HTMLAnchorElement {
  return element("a", { rel: "ar", href, hidden: true }, element("img"));
}
