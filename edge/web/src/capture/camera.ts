/** Opens a camera. Every constraint is a wish, so that any camera works. */

import { recall, remember } from "../memory.ts";

const WISHES = { width: { ideal: 1280 }, height: { ideal: 720 }, frameRate: { ideal: 30 } };

const REFUSALS: Record<string, string> = {
  NotAllowedError: "Allow the camera for this page, from the icon in the address bar, and try again.",
  NotFoundError: "This device has no camera. Open this page on a phone, or upload a video.",
  AbortError: "The camera did not start. Another app may be using it: close that app and try again.",
  NotReadableError: "Another app is using the camera. Close that app and try again.",
};

export class CameraError extends Error {}

export function lensOf(stream: MediaStream): string | undefined {
  return stream.getVideoTracks()[0].getSettings().deviceId;
}

export function release(stream: MediaStream): void {
  for (const track of stream.getTracks()) track.stop();
}

/** They have names only once the user has allowed the camera. */
export async function lenses(): Promise<MediaDeviceInfo[]> {
  return (await navigator.mediaDevices.enumerateDevices()).filter((device) => device.kind === "videoinput");
}

export function chooseLens(deviceId: string): void {
  remember("lens", deviceId);
}

export async function openCamera(): Promise<MediaStream> {
  if (!navigator.mediaDevices) {
    throw new CameraError("Browsers only allow the camera over HTTPS. Open the address in the box's QR code.");
  }
  const chosen = recall("lens");
  const stream = await open();
  const all = await lenses();
  const wanted = all.find((lens) => lens.deviceId === chosen) ?? mainLens(all);
  if (!wanted || wanted.deviceId === lensOf(stream)) return stream;
  // Phones open one lens at a time.
  release(stream);
  return open(wanted.deviceId).catch(() => open());
}

/**
 * The plain rear lens: the default may be a bundle that changes lens by itself. iOS translates the names, but each of
 * its others adds a word to the plain one's. Android numbers them, from the main one.
 */
function mainLens(all: MediaDeviceInfo[]): MediaDeviceInfo | undefined {
  const facesAway = (lens: MediaDeviceInfo) =>
    (lens as Partial<InputDeviceInfo>).getCapabilities?.().facingMode?.includes("environment") ??
    /\bback\b/i.test(lens.label); // Safari 16 tells only names
  return all.filter(facesAway).sort((a, b) => a.label.length - b.label.length || a.label.localeCompare(b.label))[0];
}

async function open(deviceId?: string): Promise<MediaStream> {
  const which = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: { ideal: "environment" } };
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { ...WISHES, ...which } });
  } catch (error) {
    const { name, message } = error as DOMException;
    throw new CameraError(REFUSALS[name] ?? `The camera did not start (${message}). Reload the page and try again.`);
  }
}
