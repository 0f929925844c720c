import { download } from "../box/http.ts";

/** An image cannot send the token by itself. One that the box lacks stays as it was. */
export async function showPicture(image: HTMLImageElement, path: string, signal: AbortSignal): Promise<void> {
  const file = await download(path, signal).catch(() => null);
  if (!file) return;
  const address = URL.createObjectURL(file);
  image.src = address;
  await image.decode().catch(() => {});
  URL.revokeObjectURL(address);
  image.hidden = false;
}
