// The grid of dates by entities, and the story of the chosen cell.

import { force, offer, reject, release, unforce, withdraw } from "./actions.js";
import { get } from "./api.js";
import { h, put } from "./dom.js";
import * as ui from "./parts.js";
import { go, remember } from "./place.js";

const ROWS = 40;
const DAYS = 21;
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const MEANINGS = {
  loaded: "In the warehouse",
  waiting: "Arrived, and not loaded yet",
  missing: "The date is incomplete without it",
  late: "Missing, and past its deadline",
  refused: "The file could not be read",
  held: "It would end too many keys",
  missed: "Overwritten before it was read",
  withdrawn: "Taken out by an operator",
  forced: "The date went ahead without it",
};

export async function arrivals(settings, project) {
  const { until, match, problems, offset, pipeline, entity, date } = settings;
  const grid = await get("arrivals", { until, match, problems, offset, days: DAYS, limit: ROWS });
  const panel = h("aside.card.panel", { "aria-label": "Details", "aria-live": "polite" });
  let latest = 0;

  async function choose(cell) {
    const turn = ++latest;
    const content = await story(cell, project).catch(ui.failure);
    if (turn === latest) put(panel, content);
  }

  if (date) await choose({ pipeline, entity, date });
  else put(panel, h("h2", {}, "Choose a cell"), h("p.quiet", {}, "See its files, and why."), key());
  const rows = grid.items.length ? matrix(grid, settings, choose) : ui.empty("No entity matches.");
  return [
    ui.heading("Arrivals", "What became of each date's files.", controls(grid.dates, settings)),
    h(
      "div.split",
      {},
      h("div.card", {}, rows, legend(grid), ui.pager(grid, ROWS, settings)),
      panel,
    ),
  ];
}

function controls(dates, { match, problems }) {
  const last = dates.at(-1);
  const moved = (days) => new Date(+ui.utc(last) + days * 864e5).toISOString().slice(0, 10);
  const narrow = (changes) => go({ ...changes, offset: null });
  const onSearch = ({ target }) => narrow({ match: target.value });
  const onUntil = ({ target }) => target.value !== last && go({ until: target.value });
  const onkeydown = (event) => event.key === "Enter" && onUntil(event);
  const onProblems = ({ target }) => narrow({ problems: target.checked });
  return [
    ui.field("Find", h("input", { id: "find", type: "search", value: match, onchange: onSearch })),
    ui.checkbox("Problems only", { id: "problems", checked: !!problems, onchange: onProblems }),
    ui.button("‹ Earlier", () => go({ until: moved(-DAYS) }), { id: "earlier" }),
    h("input", {
      id: "until",
      type: "date",
      "aria-label": "Last date",
      value: last,
      onkeydown,
      onblur: onUntil,
    }),
    ui.button("Later ›", () => go({ until: moved(DAYS) }), { id: "later" }),
  ];
}

function matrix({ dates, items }, chosen, choose) {
  const cells = items.map((row, y) => dates.map((date, x) => cell(row, date, x, y)));
  const all = cells.flat();
  const pressed = all.find((each) => each.ariaPressed === "true");
  (pressed ?? cells[0].at(-1)).tabIndex = 0;
  requestAnimationFrame(() => pressed?.scrollIntoView({ block: "nearest" }));

  function cell({ pipeline, entity, cells: states }, date, x, y) {
    const here = { pipeline, entity, date };
    const label = `${entity} ${date}: ${states[x] === "none" ? "no file" : states[x]}`;
    const attributes = {
      id: `cell ${pipeline} ${entity} ${date}`.replaceAll(" ", ":"),
      type: "button",
      tabindex: -1,
      title: label,
      "aria-label": label,
      "aria-pressed": String(Object.keys(here).every((name) => here[name] === chosen[name])),
      onfocus: ({ target }) => all.forEach((each) => (each.tabIndex = each === target ? 0 : -1)),
      onkeydown: (event) => move(event, x, y),
      onclick: ({ target }) => {
        all.forEach((each) => (each.ariaPressed = String(each === target)));
        remember(here);
        choose(here);
      },
    };
    return h(`button.cell.is-${states[x]}`, attributes, ui.SIGNS[states[x]]);
  }

  function move(event, x, y) {
    const [down, right] = { ...MOVES, Home: [0, -x], End: [0, DAYS - 1 - x] }[event.key] ?? [];
    if (down === undefined) return;
    event.preventDefault();
    cells[y + down]?.[x + right]?.focus();
  }

  // An entity in no pipeline has one of its own, named `<schema>.<entity>`.
  const group = (row) => (row.pipeline.includes(".") ? "On arrival" : row.pipeline);
  const rows = items.map((row, y) => [
    (!y || group(row) !== group(items[y - 1])) && groupRow(group(row), row),
    h(
      "tr",
      {},
      rowTitle(row),
      cells[y].map((each) => h("td", {}, each)),
    ),
  ]);
  const parts = [dateRows(dates), h("tbody", {}, rows)];
  return h("div.scroll", {}, h("table.grid", { role: "grid", "aria-label": "Arrivals" }, parts));
}

function groupRow(name, row) {
  const paused = name === row.pipeline && row.paused && ui.badge("paused");
  return h("tr.group", {}, h("th", { colspan: DAYS + 1 }, name, paused));
}

function rowTitle({ pipeline, entity, mandatory, paused }) {
  const remark = pipeline.includes(".") ? paused && "paused" : !mandatory && "optional";
  return h("th", { scope: "row", title: entity }, entity, remark && h("small", {}, remark));
}

function dateRows(dates) {
  const say = (date, format) =>
    ui.utc(date).toLocaleDateString("en", { timeZone: "UTC", ...format });
  const months = [...Map.groupBy(dates, (date) => date.slice(0, 7)).values()].map((days) => {
    const year = days.length > 2 ? "numeric" : undefined;
    return h("th.month", { colspan: days.length }, say(days[0], { month: "short", year }));
  });
  const days = dates.map((date) => {
    const weekday = say(date, { weekday: "short" }).slice(0, 2);
    return h("th.day", { scope: "col" }, h("small", {}, weekday), Number(date.slice(8)));
  });
  const corner = h("td.corner", { rowspan: 2 });
  return h("thead", {}, h("tr", {}, corner, months), h("tr", {}, days));
}

function legend({ items }) {
  const found = Map.groupBy(
    items.flatMap((row) => row.cells),
    (state) => state,
  );
  const shown = Object.keys(MEANINGS).filter((state) => found.has(state));
  const tally = (state) => ui.badge(state, `${ui.number(found.get(state).length)} ${state}`);
  return h("div.legend", {}, shown.map(tally));
}

function key() {
  const entry = ([state, meaning]) => [h("dt", {}, ui.badge(state)), h("dd", {}, meaning)];
  return h("dl.facts", {}, Object.entries(MEANINGS).map(entry));
}

async function story({ pipeline, entity, date }, project) {
  const cell = await get("arrivals/cell", { pipeline, entity, date });
  const weekday = ui.utc(date).toLocaleDateString("en", { timeZone: "UTC", weekday: "long" });
  const newest = (file) => cell.files.find((each) => each.path === file.path) === file;
  return [
    h("h2", {}, entity, cell.state !== "none" && ui.badge(cell.state)),
    h("p.quiet", {}, `${weekday} ${date} in ${pipeline}`),
    cell.reason && h("p.reason", {}, cell.reason),
    !project.visitor.sees_values && // The files' own reasons, which say this, are withheld.
      cell.awaits.length > 0 &&
      h("p.reason", {}, `This date waits for ${cell.awaits.join(", ")}.`),
    cell.files.map((file) => fileStory(file, newest(file), cell.dated, project)),
    cell.incomplete && offer(project, "Force this date…", () => force(pipeline, date), "force"),
    cell.forced && offer(project, "Unforce…", () => unforce(pipeline, date), "unforce"),
  ];
}

function fileStory({ id, path, state, reason, rows, modified_at }, isNewest, dated, project) {
  const exactly = { delivery: id };
  const which = dated ? {} : exactly; // A dated path comes and goes with all its versions.
  const counted = ["loaded", "stored", "held"].includes(state);
  const size = counted && ` ${ui.count(rows, "row")}`;
  return h(
    "article.file",
    {},
    h("code", {}, path),
    h("p.quiet", {}, ui.badge(state), size),
    h("p.quiet", {}, `Written ${ui.time(modified_at)} UTC`),
    reason && h("p.reason", {}, reason),
    h(
      "div.controls",
      {},
      state === "held" && [
        offer(project, "Release…", () => release(path, exactly), `release-${id}`),
        offer(project, "Reject…", () => reject(path, exactly), `reject-${id}`),
      ],
      state === "withdrawn" &&
        (isNewest || !dated) &&
        offer(project, "Release…", () => release(path, which), `release-${id}`),
      counted && offer(project, "Withdraw…", () => withdraw(path, which), `withdraw-${id}`),
    ),
  );
}
