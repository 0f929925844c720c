/** Lengths as people type and read them, in the unit that this browser's user last chose. */

import { recall } from "../memory.ts";

export const METRES_IN = { cm: 0.01, m: 1, in: 0.0254, ft: 0.3048 };
export type Unit = keyof typeof METRES_IN;

const SPELLINGS: [RegExp, number][] = [
  [/^(mm|millimet(re|er)s?)$/, 0.001],
  [/^(cm|centimet(re|er)s?)$/, METRES_IN.cm],
  [/^(m|met(re|er)s?)$/, METRES_IN.m],
  [/^(in|inch|inches|"|''|′′|”)$/, METRES_IN.in],
  [/^(ft|foot|feet|'|′|’)$/, METRES_IN.ft],
];
const PART = /\s*(\d(?:[\d.,/]|\s(?=\d))*|[.,]\d+)\s*([a-z]+|["'′’”]+)?\.?\s*/gy;

export function chosenUnit(): Unit {
  const kept = recall("unit") ?? "";
  return Object.hasOwn(METRES_IN, kept) ? (kept as Unit) : "cm";
}

export function length(metres: number, unit = chosenUnit()): string {
  const rounded = (size: number) => Number((metres / size).toPrecision(3));
  if (unit === "cm" || unit === "m") return metres < 0.9995 ? `${rounded(METRES_IN.cm)} cm` : `${rounded(1)} m`;
  const inches = Math.round(metres / METRES_IN.in);
  if (unit === "in" || inches < 12) return `${rounded(METRES_IN.in)} in`;
  return `${Math.floor(inches / 12)} ft${inches % 12 ? ` ${inches % 12} in` : ""}`;
}

/** The longest round length, in metres, up to this one: for a scale bar. */
export function roundLength(most: number, unit = chosenUnit()): { metres: number; label: string } {
  const [large, small]: Unit[] = unit === "in" || unit === "ft" ? ["ft", "in"] : ["m", "cm"];
  const used = most >= METRES_IN[large] ? large : small;
  const power = 10 ** Math.floor(Math.log10(most / METRES_IN[used]));
  const count = power * ([5, 2].find((digit) => digit * power * METRES_IN[used] <= most) ?? 1);
  return { metres: count * METRES_IN[used], label: `${Number(count.toPrecision(1))} ${used}` };
}

/**
 * What a typed length may mean, in metres: one reading, none, or two for a number such as 1,200, which is a thousand
 * times more in one country than in the next. A unit in the text outranks `unit`.
 */
export function readLength(typed: string, unit: Unit, locale?: string): number[] {
  const text = typed
    .replace(/[¼-¾⅐-⅞]/g, " $&")
    .normalize("NFKC")
    .replaceAll("⁄", "/")
    .toLowerCase()
    .trim();
  const parts = [...text.matchAll(PART)];
  if (parts.map(([whole]) => whole).join("") !== text) return [];
  let [totals, before] = [[0], Infinity];
  for (const [, digits, name] of parts) {
    // As in 5' 3 and 1 m 20.
    const implied = { [METRES_IN.ft]: METRES_IN.in, [METRES_IN.m]: METRES_IN.cm, [Infinity]: METRES_IN[unit] }[before];
    const size = name ? SPELLINGS.find(([spelling]) => spelling.test(name))?.[1] : implied;
    if (!size || size >= before) return [];
    totals = totals.flatMap((total) => readNumber(digits, locale).map((count) => total + count * size));
    before = size;
  }
  return totals.filter((total) => total > 0 && Number.isFinite(total));
}

function readNumber(digits: string, locale?: string): number[] {
  const fraction = digits.match(/^(?:(\d+) )?(\d+)\/(\d+)$/);
  if (fraction) return [Number(fraction[1] ?? 0) + Number(fraction[2]) / Number(fraction[3])];
  const grouped = digits.match(/^[1-9]\d{0,2}([., ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?$/);
  const plain = /^\d*[.,]?\d*$/.test(digits) && Number(digits.replace(",", "."));
  const readings = grouped ? [Number(digits.replaceAll(grouped[1], "").replace(",", "."))] : [];
  if (plain === false) return readings;
  // Where the point is the decimal sign, nobody groups digits with it.
  return grouped?.[1] === "." && (0.5).toLocaleString(locale).includes(".") ? [plain] : [...readings, plain];
}
