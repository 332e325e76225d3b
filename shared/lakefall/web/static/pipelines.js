// Each pipeline's standing, with the actions on it, and the work that waits for an operator.

import * as act from "./actions.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import * as ui from "./parts.js";
import { link } from "./place.js";

const ROWS = 15;
const WAITS_SHOWN = 3;

export async function pipelines(settings, project) {
  const [page, reloads, poison] = await Promise.all([
    get("pipelines", { pipeline: settings.pipeline, offset: settings.offset, limit: ROWS }),
    get("reloads", { offset: settings.reloads, limit: ROWS }),
    get("poison", { offset: settings.poison, limit: ROWS }),
  ]);
  const columns = {
    Pipeline: (each) => h("strong", {}, each.name),
    State: (each) => ui.badge(stateOf(each)),
    "Loaded through": (each) => h("time", {}, each.loaded_through ?? "nothing yet"),
    Awaits: (each) => awaits(each, project.visitor),
    "Last run (UTC)": ({ name, last_run: run }) =>
      run && h("a.nowrap", { href: link("runs", { pipeline: name }) }, ui.time(run.requested_at)),
    "#Actions": (each) => actions(each, project),
  };
  const filter = ui.pipelineFilter(project, settings.pipeline);
  return [
    ui.heading("Pipelines", "Each action shows what it affects before it acts.", filter),
    h("div.card", {}, ui.table(columns, page.items), ui.pager(page, ROWS, settings)),
    (reloads.items.length > 0 || settings.reloads) && pendingReloads(reloads, settings, project),
    (poison.items.length > 0 || settings.poison) && poisonMessages(poison, settings, project),
  ];
}

function stateOf({ paused, blocked, ready, waiting, last_run }) {
  if (paused) return "paused";
  if (["failed", "running"].includes(last_run?.state)) return last_run.state;
  if (ready.length) return blocked ? "blocked" : "ready";
  return waiting.length ? "waiting" : "idle";
}

// The server's own words can quote a failed run's rows, so not every visitor is given them.
function obstacle({ blocked, last_run }, visitor) {
  if (!blocked || visitor.sees_values) return blocked;
  return last_run?.state === "failed" ? "its last run failed" : "waiting for its turn";
}

function awaits(pipeline, visitor) {
  const { paused, ready, waiting } = pipeline;
  const blocked = obstacle(pipeline, visitor);
  const lines = waiting
    .slice(-WAITS_SHOWN)
    .map((wait) => `${wait.date}: ${wait.missing.join(", ")}`);
  const hidden = waiting.length - lines.length;
  if (hidden) lines.unshift(ui.count(hidden, "earlier date"));
  if (ready.length) {
    const why = paused ? "ready once resumed" : (blocked ?? "ready for its next run");
    lines.unshift(`${ui.range(ready[0], ready.at(-1))}: ${why}`);
  }
  return lines.length ? lines.map((line) => h("div", {}, line)) : h("span.quiet", {}, "nothing");
}

function actions({ name, paused, waiting }, project) {
  const { entities, models, mandatory } = project.pipelines[name];
  const offer = (text, make, id = text) => act.offer(project, `${text}…`, make, `${id}:${name}`);
  return h(
    "div.actions",
    {},
    mandatory.length > 0 && offer("Force", () => act.force(name, waiting[0]?.date)),
    offer("Reload", () => act.reload(name, [...entities, ...models])),
    offer(paused ? "Resume" : "Pause", () => (paused ? act.resume : act.pause)(name), "switch"),
    offer("Run", () => act.run(name)),
  );
}

function pendingReloads(page, settings, project) {
  const columns = {
    Table: (each) => h("strong", {}, each.name),
    Pipeline: (each) => each.pipeline,
    How: (each) => (each.from_empty ? "from empty, with new keys" : "keeping its keys"),
    "Asked (UTC)": (each) => ui.time(each.requested_at),
    "#Actions": (each) =>
      each.required
        ? h("span.quiet", {}, "the settings or a purge require it")
        : act.offer(project, "Cancel…", () => act.cancelReload(each), each.id),
  };
  const pager = ui.pager(page, ROWS, settings, "reloads");
  return ui.card("Pending reloads", ui.table(columns, page.items), pager);
}

function poisonMessages(page, settings, project) {
  const columns = {
    "Failed (UTC)": (each) => h("time", {}, ui.time(each.created_at)),
    Queue: (each) => each.queue,
    Cause: (each) => each.cause,
    "#Actions": (each) => act.offer(project, "Retry…", () => act.retry(each), each.id),
  };
  const pager = ui.pager(page, ROWS, settings, "poison");
  return ui.card("Poison messages", ui.table(columns, page.items), pager);
}
