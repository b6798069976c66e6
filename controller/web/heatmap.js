// The matrix of pending bytes. The controller keeps the busiest ends and sums the rest, so any cluster fits.

import { bytes, empty, html, shorten, svg } from "./draw.js";

/** @typedef {import("./draw.js").Row} Row */

export const ENDS = 24;
const OTHERS = "(others)";
const LONGEST = 18;
const GRID = 440;

/**
 * @param {Row[]} rows Of the matrix, by any kind of end.
 * @param {((rack: string) => void) | null} open What a click on an end's name does.
 * @returns {Element[]}
 */
export function heatmap(rows, open) {
  const cells = rows.map((row) => ({ src: row.src_host ?? row.src, dst: row.dst_host ?? row.dst, row }));
  if (cells.length === 0) return [empty("No traffic is forecast.")];
  const names = [...new Set(cells.flatMap((cell) => [cell.src, cell.dst]))];
  names.sort((one, other) => +(one === OTHERS) - +(other === OTHERS) || one.localeCompare(other, "en", { numeric: true }));
  // The sum of all others would make every single end look idle.
  const singles = cells.filter((cell) => cell.src !== OTHERS && cell.dst !== OTHERS);
  const most = Math.max(0, ...singles.map((cell) => cell.row.pending_bytes));
  const side = Math.min(88, Math.floor(GRID / names.length));
  const margin = 12 + 6.6 * Math.min(LONGEST, Math.max(...names.map((name) => name.length)));
  const isRoomy = side > 60;
  const [left, top] = [margin, isRoomy && margin < 72 ? 20 : margin];
  const [width, height] = [left, top].map((start) => start + side * names.length + 2);
  const picture = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Pending bytes" });

  names.forEach((name, at) => {
    const middle = (at + 0.5) * side;
    const across = { "text-anchor": "middle", x: left + middle, y: top - 6 };
    const upright = { transform: `translate(${left + middle + 4} ${top - 6}) rotate(-90)` };
    for (const place of [{ "text-anchor": "end", x: left - 6, y: top + middle + 4 }, top === 20 ? across : upright]) {
      const label = svg("text", place, shorten(name, LONGEST), svg("title", {}, name));
      if (open && !name.startsWith("(")) {
        label.classList.add("opens");
        label.addEventListener("click", () => open(name));
      }
      picture.append(label);
    }
  });
  for (const { src, dst, row } of cells) {
    const [x, y] = [left + side * names.indexOf(dst), top + side * names.indexOf(src)];
    const heat = row.pending_bytes && Math.min(1, 0.08 + (0.92 * row.pending_bytes) / (most || 1));
    const words = `${src} to ${dst}: ${bytes(row.pending_bytes)} pending of ${bytes(row.forecast_bytes)}`;
    picture.append(svg("rect", { class: "cell", x, y, width: side, height: side, "fill-opacity": heat }, svg("title", {}, words)));
    if (isRoomy && row.pending_bytes) {
      const place = { x: x + side / 2, y: y + side / 2 + 4, "text-anchor": "middle", class: heat > 0.6 ? "strong" : "" };
      picture.append(svg("text", place, bytes(row.pending_bytes)));
    }
  }
  const scale = most ? `Full colour is ${bytes(most)}.` : "";
  const rest = names.includes(OTHERS) ? `These are the ${ENDS} busiest, and the sum of the others.` : "";
  return [picture, html("p", { class: "note" }, `Rows send and columns receive. ${scale} ${rest}`)];
}
