/** The bytes that a block of base64 in this page holds. */
export function embedded(id: string): Uint8Array<ArrayBuffer> {
  const block = document.getElementById(id) as HTMLElement;
  const letters = atob(block.textContent);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  block.remove();
  return bytes;
}
