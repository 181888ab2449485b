// What crosses zones and what that costs, against sending the same traffic with no preference.

import { number, percent } from "./elements.js";

const SECONDS_A_MONTH = 730 * 3600;
const UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

export const monthlyCost = (bytesASecond, price) =>
  ((bytesASecond * SECONDS_A_MONTH * price) / 1e9).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

function monthlyVolume(bytesASecond) {
  const bytes = bytesASecond * SECONDS_A_MONTH;
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), UNITS.length - 1);
  return `${number(bytes / 1000 ** power)} ${UNITS[power]}`;
}

export function crossing({ local, local_without: localWithout, cross_bytes: bytes, cross_bytes_without: without, priced }, price) {
  const shares = local === null ? "" : `${percent(1 - local)} crosses zones, against ${percent(1 - localWithout)} with no preference.`;
  if (!priced) return shares && `${shares} Its bytes are not measured.`;
  const bill = (rate) => `${monthlyVolume(rate)} for ${monthlyCost(rate, price)}`;
  return `${shares} A month at this rate is ${bill(bytes)}, against ${bill(without)}.`.trim();
}
