import { recall } from "../memory.ts";
import { goInstead } from "../routes.ts";
import { element, fill } from "../ui/dom.ts";
import { notice } from "../ui/notice.ts";

export function showSignIn(main: HTMLElement): void {
  const token = element("input", { type: "password", required: true, placeholder: "Token", ariaLabel: "Token" });
  const onsubmit = (event: Event) => {
    event.preventDefault();
    const typed = token.value.trim();
    // A whole link will do as well.
    goInstead(typed.match(/#token=.*/)?.[0] ?? `${location.hash || "#"}&token=${encodeURIComponent(typed)}`);
  };
  const enter = element("button", { className: "primary" }, "Open");
  const form = element("form", { className: "row sign-in", onsubmit }, token, enter);
  const title = recall("token") ? "That token is not this box's" : "This box needs its token";
  const advice = "Scan the QR code that “walksplat serve” prints on the box, or paste the token here.";
  fill(main, notice("key", title, advice, form));
}
