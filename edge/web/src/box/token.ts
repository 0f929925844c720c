/** The box's token. One that comes in a link replaces the browser's own only if the box accepts it. */

import { recall, remember } from "../memory.ts";
import { toast } from "../ui/toast.ts";

let untried: string | null = null;

export function offerToken(token: string): void {
  if (!recall("token")) remember("token", token);
  untried = token === recall("token") ? null : token;
}

export function authorization(): string {
  // A header cannot hold other characters, and no token does.
  return `Bearer ${(untried ?? recall("token") ?? "").replace(/[^ -~]/g, "?")}`;
}

/** Takes the box's verdict on an `authorization` that was sent. */
export function judgeToken(sent: string, accepted: boolean): void {
  if (untried === null || sent !== authorization()) return;
  if (accepted) remember("token", untried);
  else toast("That token is not this box's. It may be an old one.");
  untried = null;
}
