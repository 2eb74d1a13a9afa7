// The playground. The server holds the episode, and the address holds the chosen state, so a reload loses nothing.
import { arrange, byId, chooseByKeys, fill, html, number, plural, remembering } from "./dom.js";
import { OUTCOMES, drawEnding, drawError, drawFolded, drawTurn, outcomeOf } from "./transcript.js";
import { treeIn } from "./tree.js";

const BLANKS = { integer: 0, number: 0, boolean: false, array: [], object: {} };

const setup = byId("setup").elements;
const specs = new Map();
const drawTree = treeIn(byId("tree"), choose);
let episode, current;

/** The page's query holds the token. */
async function ask(path, body) {
  const request = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}${location.search}`, request).catch(() => {
    throw { kind: "Unavailable", message: "The playground does not answer. Is `envwire ui` still running?" };
  });
  if (!response.ok) throw await response.json();
  return response.json();
}

/** Does one thing at a time, and shows its failure. */
async function attempt(work) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  fill(byId("problem"));
  try {
    await work();
  } catch (error) {
    fill(byId("problem"), drawError(error));
  } finally {
    document.body.ariaBusy = "false";
  }
}

async function start() {
  const { environment, task, seed } = setup;
  const started = await ask("episodes", { environment: environment.value, task: task.value, seed: seed.value });
  if (episode) history.pushState(null, ""); // The browser's Back returns to the earlier tree.
  open(started, 0);
  byId("text").focus({ preventScroll: true });
}

async function resume() {
  const [id, node] = location.hash.slice(1).split("/");
  open(await ask(`episodes/${encodeURIComponent(id)}`), Number(node));
}

async function send() {
  const drafts = byId("calls").querySelectorAll("textarea");
  const calls = Array.from(drafts, (draft) => ({ name: draft.name, arguments: draft.value }));
  const text = byId("text").value;
  const node = await ask(`episodes/${episode.id}/steps`, { parent: current.id, text, calls });
  if (node.id === episode.nodes.length) episode.nodes.push(node);
  else episode = await ask(`episodes/${episode.id}`); // Another tab has played too.
  byId("text").value = byId("text").value.replace(text, ""); // Keeps what was typed meanwhile.
  fill(byId("calls"));
  choose(episode.nodes[node.id]);
  (node.done ? byId("tree").querySelector("[aria-selected=true]") : byId("text")).focus({ preventScroll: true });
}

function open(opened, nodeId) {
  episode = opened;
  for (const name of ["environment", "task", "seed"]) setup[name].value = episode[name];
  document.title = `${episode.environment} · envwire playground`;
  fill(byId("calls"));
  choose(episode.nodes[nodeId] ?? episode.nodes[0]);
}

function choose(node) {
  current = node;
  history.replaceState(null, "", `#${episode.id}/${node.id}`);
  const path = [];
  for (let step = node; step; step = episode.nodes[step.parent]) path.unshift(step);
  const total = path.reduce((sum, step) => sum + (step.reward ?? 0), 0);

  drawTree(episode.nodes, path);
  byId("tree").querySelector("[aria-selected=true]").scrollIntoView({ block: "nearest" });
  fill(byId("tally"), `step ${node.step} · return ${number(total)}`);
  const turns = path.map((step) => turnOf(step));
  arrange(byId("transcript"), node.done ? [...turns, endingOf(node, total)] : turns);
  fill(byId("about"), about(specs.get(episode.environment), path.findLast((step) => step.tools).tools));
  byId("composer").hidden = node.done;
  fill(byId("hint"), hint(node));
  scrollToCurrent();
}

const scrollToCurrent = () => turnOf(current).scrollIntoView();

const turnOf = remembering((node) => {
  const onclick = () => {
    choose(node);
    byId("text").focus({ preventScroll: true });
  };
  return drawTurn(node, "You", html("button.link.rewind", { onclick }, "Branch from here"));
});

function endingOf(node, total) {
  const outcome = outcomeOf(node.success);
  const how = `${node.truncated ? "Cut short" : "Ended"} after ${plural(node.step, "step")}`;
  const verdict = node.success != null && html("strong", `${OUTCOMES[outcome]}. `);
  return drawEnding(outcome, verdict, `${how} with a return of ${number(total)}.`);
}

function hint(node) {
  if (!episode.nodes.some((other) => other.parent === node.id)) return "Enter sends. Shift+Enter starts a new line.";
  if (specs.get(episode.environment).branching === "none") return "This environment cannot branch.";
  return `This starts a new branch from ${node.step ? `step ${node.step}` : "the start"}.`;
}

function about(spec, tools) {
  const facts = Object.entries({
    Version: spec.version,
    Tasks: spec.num_tasks == null ? "any number" : number(spec.num_tasks),
    "Step limit": spec.max_steps == null ? "none" : number(spec.max_steps),
    Branching: spec.branching,
    Deterministic: spec.deterministic ? "yes" : "no",
    Signals: spec.signals.join(", ") || "not declared",
  }).map(([name, value]) => html("div", html("dt", name), html("dd", value)));
  return [
    html("h2", "Environment"),
    html("dl.facts", facts),
    tools.length > 0 && [html("h2", "Tools"), tools.map(drawTool)],
  ];
}

function drawTool(tool) {
  const button = html("button", { onclick: () => addCall(tool), "aria-label": `Call ${tool.name}` }, "Call");
  button.disabled = current.done;
  return html(
    "div.tool",
    html("header", html("code", tool.name), button),
    html("p", tool.description),
    drawFolded("Schema", JSON.stringify(tool.parameters, null, 2)),
  );
}

/** Adds a call to the next action, with a blank for each required argument. */
function addCall({ name, parameters }) {
  const required = Object.entries(parameters.properties ?? {}).filter(([key]) => parameters.required?.includes(key));
  const blanks = Object.fromEntries(required.map(([key, schema]) => [key, BLANKS[schema.type] ?? ""]));
  const text = JSON.stringify(blanks);
  const input = html("textarea", { name, rows: 1, spellcheck: false, "aria-label": `Arguments of ${name}` }, text);
  const onclick = () => {
    draft.remove();
    byId("text").focus();
  };
  const remove = html("button.link", { type: "button", onclick, "aria-label": `Remove the call of ${name}` }, "Remove");
  const draft = html("div.draft", html("code", name), input, remove);
  byId("calls").append(draft);
  input.focus();
  input.selectionStart = input.selectionEnd = text.indexOf('""') + 1 || text.length - 1;
}

for (const [form, work] of [
  [byId("setup"), start],
  [byId("composer"), send],
]) {
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(work);
  };
}
byId("composer").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
  event.preventDefault();
  attempt(send);
};
byId("transcript").addEventListener("load", scrollToCurrent, { capture: true }); // An image has got its height.
window.onhashchange = () => attempt(resume);
chooseByKeys(byId("tree"));

attempt(async () => {
  for (const spec of await ask("environments")) specs.set(spec.name, spec);
  fill(
    setup.environment,
    Array.from(specs.keys(), (name) => html("option", { value: name }, name)),
  );
  await (location.hash ? resume() : start());
});
