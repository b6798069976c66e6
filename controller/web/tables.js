// The page's tables.

import { bytes, empty, html, percent, seconds } from "./draw.js";

/** @typedef {import("./draw.js").Row} Row */
/** @typedef {[heading: string, field: string, unit?: (value: any) => string]} Column Those with a unit are numbers. */

const ILL_SHOWN = 8;

/** @type {(value: unknown) => string} */
const plain = (value) => String(value ?? "–");

/** @type {(rows: Row[], columns: Column[], otherwise: string, adorn?: (line: HTMLElement, row: Row) => void) => Element[]} */
function table(rows, columns, otherwise, adorn) {
  if (rows.length === 0) return [empty(otherwise)];
  const head = html("tr", {}, ...columns.map(([heading, , unit]) => html("th", { class: unit ? "number" : "" }, heading)));
  const lines = rows.map((row) => {
    const cells = columns.map(([, field, unit]) => html("td", { class: unit ? "number" : "", title: plain(row[field]) }, (unit ?? plain)(row[field])));
    const line = html("tr", {}, ...cells);
    adorn?.(line, row);
    return line;
  });
  return [html("table", {}, head, ...lines)];
}

/** @type {(rows: Row[], chosen: string | undefined, choose: (job: string) => void) => Element[]} */
export function jobs(rows, chosen, choose) {
  /** @type {Column[]} */
  const columns = [["Job", "job"], ["Name", "name"], ["User", "user"], ["State", "state"], ["Observed", "observed_bytes", bytes], ["Pending", "pending_bytes", bytes]];
  return table(rows, columns, "No job has been seen. Run one, and it appears here.", (line, row) => {
    line.tabIndex = 0;
    line.classList.toggle("chosen", row.job === chosen);
    line.addEventListener("click", () => choose(row.job));
    line.addEventListener("keydown", (event) => event.key === "Enter" && choose(row.job));
  });
}

/** @type {(rows: Row[]) => Element[]} */
export function links(rows) {
  /** @type {Column[]} */
  const columns = [["Link", "link"], ["Tier", "tier"], ["Direction", "direction"], ["Peers", "peers", plain], ["Pending", "pending_bytes", bytes], ["To drain", "drain_seconds", seconds]];
  return table(rows, columns, "Nothing is pending.");
}

/** @type {(rows: Row[]) => Element[]} */
export function accuracy(rows) {
  /** @type {Column} */
  const lead = ["Median lead", "lead_p50_ms", (millis) => seconds(millis === null ? null : millis / 1000)];
  /** @type {Column[]} */
  const columns = [["Kind", "kind"], ["Flows", "flows", plain], ["Observed", "observed_bytes", bytes], ["Volume error", "volume_error", percent], ["In advance", "in_advance", percent], lead];
  return table(rows, columns, "No flow has finished.");
}

/** @type {(rows: Row[], mode: string) => Element[]} */
export function decisions(rows, mode) {
  /** @type {Column[]} */
  const columns = [["Class", "class"], ["Flow", "id"], ["From", "src_host"], ["To", "dst_host"], ["Pending", "pending_bytes", bytes], ["Spine", "spine"], ["Reason", "reason"]];
  return table(rows, columns, mode === "off" ? "“hadoopwatch optimizer dry-run” shows what it would do." : "No flow is waiting.");
}

/** @type {(rows: Row[]) => Element[]} */
export function agents(rows) {
  if (rows.length === 0) return [empty("No agent has connected. Start hadoopwatch-agent on each node.")];
  const healths = ["ok", "degraded", "paused", "silent", "no agent"];
  const counts = healths.map((health) => [rows.filter((row) => row.health === health).length, health]).filter(([count]) => count);
  const lamps = rows.map((row) => html("span", { class: row.health, title: `${row.host}: ${row.health}` }));
  /** @type {Row[]} */
  const noted = rows.map((row) => ({ ...row, note: row.advice ?? row.last_problem }));
  const ill = noted.filter((row) => row.health !== "ok" || row.lost || row.note);
  ill.sort((one, other) => +(one.health === "ok") - +(other.health === "ok"));
  return [
    html("p", {}, counts.map((count) => count.join(" ")).join(", ")),
    html("div", { class: "lamps" }, ...lamps),
    ...table(ill.slice(0, ILL_SHOWN), [["Host", "host"], ["Health", "health"], ["Lost", "lost", plain], ["Note", "note"]], "Nothing is lost."),
    ...(ill.length > ILL_SHOWN ? [empty(`And ${ill.length - ILL_SHOWN} more: see “hadoopwatch status”.`)] : []),
  ];
}
