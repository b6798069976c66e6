// Asks the controller's API again and again, and redraws the page.

import { bytes } from "./draw.js";
import { ENDS, heatmap } from "./heatmap.js";
import * as tables from "./tables.js";
import { timeline } from "./timeline.js";

/** @typedef {import("./draw.js").Row} Row */

/** The pause is this many times what the answers took, so that a page is never a controller's main load. */
const REST = 4;
const [SHORTEST_PAUSE_MS, PATIENCE_MS] = [1000, 30000];
/** Those of each phase that the timeline has room for. */
const COFLOWS = { import: 6, shuffle: 16, export: 6 };

/** @type {{job?: string, rack?: string}} */
const chosen = {};
/** @type {Date | undefined} */
let lastHeard;
/** The controller's clock, to the second. */
let nowMs = 0;
let wake = () => {};

/** @type {(id: string) => HTMLElement} */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const grouping = /** @type {HTMLSelectElement} */ (part("by"));

/** @type {(view: string, options?: Record<string, string | number | undefined>) => Promise<Row[]>} */
async function ask(view, options = {}) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  const answer = await fetch(`api/v1/${view}?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const text = await answer.text();
  if (!answer.ok) throw new Error(text);
  nowMs = Date.parse(answer.headers.get("date") ?? "") || Date.now();
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line));
}

/**
 * Leaves an unchanged part alone, so that its focus, selection and tooltips last.
 * @type {(id: string, children: Element[]) => void}
 */
function show(id, children) {
  const shown = part(id).children;
  if (shown.length !== children.length || children.some((child, at) => !child.isEqualNode(shown[at]))) part(id).replaceChildren(...children);
}

/** @type {(choice: {job?: string, rack?: string}) => void} */
function choose(choice) {
  Object.assign(chosen, choice);
  if (choice.rack) grouping.value = "host";
  wake();
}

async function refresh() {
  const by = grouping.value;
  const [[optimizer], status, jobs, matrix, links, decisions] = await Promise.all([
    ask("optimizer"),
    ask("status"),
    ask("jobs", { top: 8 }),
    ask("matrix", { by, top: ENDS, rack: chosen.rack }),
    ask("links", { top: 6 }),
    ask("decisions", { top: 8 }),
  ]);
  const job = jobs.find((row) => row.job === chosen.job) ?? jobs.at(0);
  /** @type {typeof ask} */
  const ofJob = async (view, options) => (job ? ask(view, { job: job.job, ...options }) : []);
  const phases = Object.entries(COFLOWS).map(([kind, top]) => ofJob("coflows", { kind, top, state: "forecast,active,done" }));
  const [accuracy, ...coflows] = await Promise.all([ofJob("accuracy"), ...phases]);

  const pending = matrix.reduce((sum, row) => sum + row.pending_bytes, 0);
  part("summary").textContent = `${status.length} hosts, ${bytes(pending)} pending between known ends`;
  part("all-racks").hidden = !chosen.rack;
  part("all-racks").textContent = `${chosen.rack} only ✕`;
  part("chosen").textContent = job ? `the first of each phase in ${job.job}` : "";
  part("optimizer").textContent = `${optimizer.mode}, policy ${optimizer.policy}, ${optimizer.marked_flows} flows marked`;
  show("heatmap", heatmap(matrix, by === "rack" ? (rack) => choose({ rack }) : null));
  show("jobs", tables.jobs(jobs, job?.job, (id) => choose({ job: id })));
  show("links", tables.links(links));
  show("timeline", timeline(coflows.flat(), job && ["succeeded", "killed", "failed"].includes(job.state) ? null : nowMs));
  show("accuracy", tables.accuracy(accuracy));
  show("agents", tables.agents(status));
  show("decisions", tables.decisions(decisions, optimizer.mode));
}

grouping.addEventListener("change", () => wake());
part("all-racks").addEventListener("click", () => choose({ rack: undefined }));
for (;;) {
  const began = performance.now();
  const woken = new Promise((resolve) => (wake = () => resolve(null)));
  if (!document.hidden || !lastHeard) {
    const failure = await refresh().then(() => null, (/** @type {Error} */ error) => error);
    if (!failure) lastHeard = new Date();
    const since = lastHeard ? ` This is from ${lastHeard.toLocaleTimeString("en-GB")}.` : "";
    document.body.classList.toggle("disconnected", failure !== null);
    part("connection").textContent = failure ? `Disconnected, and trying again.${since}` : "Live";
    part("connection").title = failure?.message ?? "";
  }
  setTimeout(wake, Math.min(PATIENCE_MS, Math.max(SHORTEST_PAUSE_MS, REST * (performance.now() - began))));
  await woken;
}
