// A job's coflows over time: when each was forecast, and when its flows were seen to begin.

import { bytes, empty, html, seconds, shorten, svg } from "./draw.js";

/** @typedef {import("./draw.js").Row} Row */

const [WIDTH, LEFT, RIGHT, TOP, LINE] = [1360, 310, 190, 20, 16];
const TICKS = 5;

/**
 * @param {Row[]} coflows
 * @param {number | null} nowMs On the controller's clock, or null once the job has ended.
 * @returns {Element[]}
 */
export function timeline(coflows, nowMs) {
  /** @type {(row: Row) => number} */
  const known = (row) => row.forecast_at_ms ?? row.first_at_ms;
  const rows = coflows.filter((row) => known(row) !== null).sort((one, other) => known(one) - known(other));
  if (rows.length === 0) return [empty("No coflow has both its ends yet.")];
  const times = rows.flatMap((row) => [row.forecast_at_ms, row.first_at_ms, row.last_at_ms]).filter((time) => time !== null);
  const start = Math.min(...times);
  const end = Math.max(start + 1000 * TICKS, nowMs ?? 0, ...times);
  /** @type {(time: number) => number} */
  const x = (time) => LEFT + ((WIDTH - LEFT - RIGHT) * (time - start)) / (end - start);
  const height = TOP + LINE * rows.length;
  const picture = svg("svg", { width: WIDTH, height, viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": "Coflows" });
  for (let tick = 0; tick <= TICKS; tick += 1) {
    const time = start + ((end - start) * tick) / TICKS;
    const anchor = tick === TICKS ? "end" : "middle";
    picture.append(svg("line", { class: "rule", x1: x(time), x2: x(time), y1: TOP - 4, y2: height }));
    picture.append(svg("text", { class: "axis", x: x(time), y: 11, "text-anchor": anchor }, new Date(time).toLocaleTimeString("en-GB")));
  }
  picture.append(svg("text", { class: "axis", x: WIDTH, y: 11, "text-anchor": "end" }, "observed of forecast"));
  rows.forEach((row, at) => {
    const y = TOP + LINE * at;
    /** @type {(kind: string, from: number, to: number) => SVGElement} */
    const bar = (kind, from, to) => svg("rect", { class: kind, x: x(from), y: y + 2, width: Math.max(3, x(to) - x(from)), height: LINE - 5 });
    const lead = row.first_at_ms === null ? "not begun" : `lead ${seconds((row.first_at_ms - known(row)) / 1000)}`;
    const name = `${row.kind} ${row.id.replace(/^attempt_\d+_\d+_/, "")}${row.dst_host ? ` on ${row.dst_host}` : ""}`;
    const volume = row.forecast_bytes || row.observed_bytes ? `${bytes(row.observed_bytes)} of ${bytes(row.forecast_bytes)}` : `${bytes(row.local_bytes)}, local`;
    const line = svg("g", {}, svg("title", {}, `${row.id}: ${row.state}, ${row.done_flows} of ${row.flows} flows done, ${lead}`));
    line.append(svg("text", { x: 0, y: y + 11 }, shorten(name, 46)), svg("text", { x: WIDTH, y: y + 11, "text-anchor": "end" }, volume));
    line.append(bar("lead", known(row), row.first_at_ms ?? (row.state === "forecast" ? end : known(row))));
    if (row.first_at_ms !== null) line.append(bar("sending", row.first_at_ms, row.state === "active" ? end : row.last_at_ms));
    picture.append(line);
  });
  return [picture, html("p", { class: "note" }, "Pale: forecast, and not yet begun. Solid: from its first flow's start to its last one's.")];
}
