// The actions. Each opens a dialog that shows what it would affect, and acts only when confirmed.

import { announce, follow } from "./activity.js";
import { get, send } from "./api.js";
import { h, put } from "./dom.js";
import { button, checkbox, chips, empty, failure, field, number, select, table } from "./parts.js";
import { refresh } from "./place.js";

const EFFECTS = { load: "+ loads", unload: "− comes out", read: "+ is read", stay: "… waits" };

export const run = (pipeline) => ({
  verb: "Run",
  subject: pipeline,
  about: "Loads what is ready now, whatever the pipeline's trigger.",
  route: "runs",
  body: () => ({ pipeline }),
  startsWork: true,
});

export function force(pipeline, date) {
  const input = h("input", { type: "date", value: date, required: true });
  return {
    ...run(pipeline),
    verb: "Force",
    subject: `a date of ${pipeline}`,
    about: "Counts the date as complete, whatever files it lacks, and runs.",
    controls: field("Date", input),
    body: () => ({ pipeline, force: input.value }),
  };
}

export const unforce = (pipeline, date) => ({
  verb: "Unforce",
  subject: `${date} of ${pipeline}`,
  about: "The date waits for its files again, and so does what loaded only because of it.",
  route: "unforce",
  body: () => ({ pipeline, date }),
  startsWork: true,
  dangerous: true,
});

export const pause = (pipeline) => ({
  verb: "Pause",
  subject: pipeline,
  about: "New files are still taken in, but no new date loads until you resume.",
  route: "pause",
  body: () => ({ pipeline }),
});

export const resume = (pipeline) => ({
  verb: "Resume",
  subject: pipeline,
  about: "Lets the pipeline load again.",
  route: "resume",
  body: () => ({ pipeline }),
  startsWork: true,
});

// `which` is empty for the whole path, or names one `delivery` of it.
export const withdraw = (path, which) => ({
  verb: "Withdraw",
  subject: path,
  about: "The warehouse becomes as if this was never delivered. Release brings it back.",
  route: "withdraw",
  body: () => ({ path, ...which }),
  startsWork: true,
  dangerous: true,
});

export const release = (path, which) => ({
  verb: "Release",
  subject: path,
  about: "Lets a held delivery in, whatever it does, or puts a withdrawn one back as it was.",
  route: "release",
  body: () => ({ path, ...which }),
  startsWork: true,
});

export const reject = (path, which) => ({
  verb: "Reject",
  subject: path,
  about: "Drops this held version alone. What is loaded stays.",
  route: "reject",
  body: () => ({ path, ...which }),
  startsWork: true,
});

export function reload(pipeline, tables) {
  const choice = select({}, tables);
  const emptying = checkbox("Empty it first", {});
  return {
    verb: "Reload",
    subject: `a table of ${pipeline}`,
    about: "Builds it again from the lake at the pipeline's next run. Until then you can cancel.",
    controls: [field("Table", choice), emptying],
    route: "reloads",
    body: () => ({ tables: [`${pipeline}.${choice.value}`], truncate: emptying.control.checked }),
  };
}

export const cancelReload = ({ id, pipeline, name }) => ({
  verb: "Cancel reload",
  subject: `of ${name}`,
  about: "These tables will not be built again.",
  route: "reloads",
  body: () => ({ tables: [`${pipeline}.${name}`] }),
  act: () => send("DELETE", `reloads/${encodeURIComponent(id)}`),
});

export const retry = ({ id, queue, message }) => ({
  verb: "Retry",
  subject: `message ${id}`,
  about: `This goes back to the queue ${queue} within a minute.`,
  preview: async () => h("pre", {}, message),
  act: () => send("POST", `poison/${encodeURIComponent(id)}/retry`),
});

// A button for the action that `make` gives. Readers get none.
export function offer(project, text, make, id) {
  return project.visitor.may_act && button(text, () => open(project, make()), { id });
}

function open(project, action) {
  const title = `${action.verb} ${action.subject}`;
  const { route, body, preview = () => get(`previews/${route}`, body()).then(effects) } = action;
  const { act = () => send("POST", route, body()) } = action;
  const outcome = h("div.outcome", { "aria-live": "polite" });
  const kind = action.dangerous ? "danger" : "primary";
  const confirm = h(`button.${kind}`, { type: "button", onclick: perform }, action.verb);
  const controls = h("div.controls", { oninput: look }, action.controls);
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", {}, title),
    h("p", {}, action.about),
    controls,
    outcome,
    h(
      "footer",
      {},
      button("Close", () => dialog.close(), { autofocus: true }),
      confirm,
    ),
  );
  let latest = 0;

  async function look() {
    const turn = ++latest;
    confirm.disabled = true;
    if (controls.querySelector(":invalid")) return put(outcome, empty("Choose a date."));
    put(outcome, empty("Working out what it affects…"));
    const [content, ok] = await preview().then(
      (shown) => [shown, true],
      (error) => [failure(error), false],
    );
    if (turn !== latest) return;
    put(outcome, content);
    confirm.disabled = !ok;
  }

  async function perform() {
    confirm.disabled = controls.inert = true;
    try {
      await act();
    } catch (error) {
      controls.inert = false;
      if (dialog.open) return put(outcome, failure(error));
      return announce(`${title} failed: ${error.message}`, "problem");
    }
    dialog.close();
    announce(`Recorded: ${title}.`);
    if (action.startsWork) follow(project, true);
    refresh();
  }

  document.body.append(dialog);
  dialog.showModal();
  look();
}

function effects({ files, file_count, tables, notes }) {
  const columns = {
    Effect: (file) => h(`span.effect.${file.effect}`, {}, EFFECTS[file.effect]),
    File: (file) => h("code", {}, file.path),
    Pipeline: (file) => file.pipeline,
    "#Rows": (file) => file.rows !== null && number(file.rows),
  };
  return [
    !files.length && !tables.length && empty("No file or table changes now."),
    files.length > 0 && [h("h3", {}, `Files (${number(file_count)})`), table(columns, files)],
    file_count > files.length && h("p.quiet", {}, `And ${number(file_count - files.length)} more.`),
    tables.length > 0 && [h("h3", {}, `Tables (${tables.length})`), chips(tables)],
    notes.map((note) => h("p.note", {}, note)),
  ];
}
