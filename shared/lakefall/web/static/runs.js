// Runs as charts and a list, and the rows that were set aside.

import { get } from "./api.js";
import { h } from "./dom.js";
import * as ui from "./parts.js";

const RUNS = 30;
const ROWS = 10;

export async function runs(settings, project) {
  const [page, aside] = await Promise.all([
    get("runs", { pipeline: settings.pipeline, offset: settings.offset, limit: RUNS }),
    get("set-aside", { offset: settings.aside, limit: ROWS }),
  ]);
  const filter = ui.pipelineFilter(project, settings.pipeline);
  const list = page.items.length ? runTable(page.items) : ui.empty("Nothing has run yet.");
  return [
    ui.heading("Runs", "How long each run took, and what it changed.", filter),
    page.items.length > 0 && charts(page.items.toReversed()),
    h("div.card", {}, list, ui.pager(page, RUNS, settings)),
    aside.items.length > 0 &&
      ui.card(
        "Rows set aside",
        asideTable(aside.items, project.visitor),
        ui.pager(aside, ROWS, settings, "aside"),
      ),
  ];
}

const seconds = ({ started_at: start, finished_at: end }) =>
  start && end ? (ui.utc(end) - ui.utc(start)) / 1000 : 0;

const duration = (value) =>
  value < 120 ? `${value.toFixed(1)} s` : `${ui.number(Math.round(value / 60))} min`;

function charts(oldestFirst) {
  const rows = (name) => chart(`Rows ${name}`, oldestFirst, (run) => run[name], ui.number);
  const first = chart("Duration", oldestFirst, seconds, duration);
  return h("div.charts", {}, first, ["added", "changed", "ended"].map(rows));
}

function chart(title, items, measure, say) {
  const values = items.map(measure);
  const most = Math.max(...values);
  const total = say(values.reduce((sum, value) => sum + value));
  const bar = (run, index) =>
    h(
      "div.bar",
      { title: `${run.pipeline}, ${ui.time(run.requested_at)}: ${say(values[index])}` },
      run.state === "failed" && h("b", {}, ui.SIGNS.failed),
      h("i", { style: { height: `${(100 * values[index]) / (most || 1)}%` } }),
    );
  const label = `${title} in each of ${ui.count(items.length, "run")}: at most ${say(most)}`;
  const ends = [items[0], items.at(-1)].map((run) => ui.time(run.requested_at).slice(5, 16));
  return h(
    "figure.card.chart",
    {},
    h(
      "figcaption",
      {},
      title,
      h("span", {}, h("strong", {}, total), h("small.quiet", {}, " in all")),
    ),
    h("div.axis", {}, say(most)),
    h("div.bars", { role: "img", "aria-label": label }, items.map(bar)),
    h(
      "div.axis",
      {},
      ends.map((text) => h("span", {}, text)),
    ),
  );
}

function runTable(items) {
  const counted = (name) => (run) => (run[name] ? ui.number(run[name]) : h("span.quiet", {}, "0"));
  const columns = {
    State: (run) => ui.badge(run.state),
    Pipeline: (run) => h("strong", {}, run.pipeline),
    "Asked (UTC)": (run) => h("time", {}, ui.time(run.requested_at)),
    Dates: outcome,
    "#Took": (run) => run.started_at && run.finished_at && duration(seconds(run)),
    "#Files": counted("files"),
    "#Added": counted("added"),
    "#Changed": counted("changed"),
    "#Ended": counted("ended"),
    "#Removed": counted("removed"),
  };
  return ui.table(columns, items);
}

function outcome({ state, first_day, last_day, steps, steps_done, error }) {
  return [
    first_day && h("time", {}, ui.range(first_day, last_day)),
    state === "completed" && !steps && h("span.quiet", {}, "nothing to load"),
    state === "running" &&
      h("progress", { max: steps, value: steps_done, "aria-label": "Dates loaded" }),
    error && h("p.failure", {}, error),
  ];
}

function asideTable(items, visitor) {
  const columns = {
    From: (row) => h("code", {}, row.path ?? `${row.source} ${row.date ?? ""}`),
    "#Line": (row) => row.line,
    Reason: (row) => row.reason,
    ...(visitor.sees_values && { Row: (row) => h("code", {}, row.row) }),
  };
  return ui.table(columns, items);
}
