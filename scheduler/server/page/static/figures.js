// Amounts as a person reads them. CPU arrives in millicores and everything else in base units.

const UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const NOUNS = new Map([
  ["cpu", "CPU"],
  ["memory", "Memory"],
  ["pods", "Pod slots"],
]);
const format = (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }).format;
const [exact, rounded] = [format(3), format(1)];

export const number = exact;
export const noun = (resource) => NOUNS.get(resource) ?? resource;
export const count = (amount, thing) => `${exact(amount)} ${thing}${amount === 1 ? "" : "s"}`;

export function figure(resource, amount) {
  if (resource === "cpu") return (amount < 100_000 ? exact : rounded)(amount / 1000);
  if (!/^(memory$|ephemeral-storage$|hugepages-)/.test(resource) || !amount) return exact(amount);
  const power = Math.min(Math.floor(Math.log2(amount) / 10), UNITS.length - 1);
  return rounded(amount / 1024 ** power) + UNITS[power];
}

// Rounded away from 100%, which then means exactly full.
export function percent(amount, whole) {
  if (!whole) return "–";
  return `${exact((amount <= whole ? Math.floor : Math.ceil)((100 * amount) / whole))}%`;
}

export const share = (resource, amount, whole) => `${figure(resource, amount)} of ${figure(resource, whole)}`;

export function requested(requests) {
  const listed = Object.entries(requests).filter(([resource]) => resource !== "pods");
  const texts = listed.map(([name, amount]) => `${figure(name, amount)} ${name === "cpu" ? "CPU" : name}`);
  return texts.join(", ") || "no requests";
}
