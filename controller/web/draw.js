// Elements and units. Text always goes in as text, since users name jobs and queues.

/** @typedef {Record<string, any>} Row A row of a view, as docs/views.md describes it. */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 * @returns {E}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @type {(tag: string, attributes: Attributes, ...children: (Node | string)[]) => HTMLElement} */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: (Node | string)[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(words: string) => HTMLElement} */
export const empty = (words) => html("p", { class: "empty" }, words);

/** @type {(count: number | null) => string} */
export function bytes(count) {
  if (count === null) return "–";
  const power = Math.min(5, Math.floor(Math.log10(Math.max(1, count)) / 3));
  return `${(count / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
}

/** @type {(count: number | null) => string} */
export function seconds(count) {
  if (count === null) return "–";
  if (Math.abs(count) < 1) return `${Math.round(count * 1000)} ms`;
  return count < 600 ? `${count.toFixed(1)} s` : `${Math.round(count / 60)} min`;
}

/** @type {(share: number | null) => string} */
export const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(2)}%`);

/**
 * Keeps both ends of a long name, since either may be what tells it from the next.
 * @type {(name: string, most: number) => string}
 */
export const shorten = (name, most) =>
  name.length <= most ? name : `${name.slice(0, most / 2 - 1)}…${name.slice(-most / 2)}`;
