// The report's list of samples, with its filters, and the chosen sample's transcript.
import { byId, chooseByKeys, fill, html, number, plural } from "./dom.js";
import { hue, runLabel } from "./plots.js";
import { OUTCOMES, amount, drawEnding, drawError, drawFolded, drawTurn, outcomeMark } from "./transcript.js";
import { take } from "./unpacking.js";

const LISTED_AT_ONCE = 100;
const MOST_SIBLINGS = 32;
const UNSEARCHED_FIELDS = new Set(["role", "reward_type", "images", "seed", "ending", "tools"]);
const ENDINGS = {
  terminated: "Ended",
  truncated: "Cut short by the environment",
  max_steps: "Stopped at the step limit",
  max_tokens: "Stopped at the token limit",
  timeout: "Stopped at the time limit",
};
const ORDERS = {
  task: (a, b) => a.task - b.task || a.run.index - b.run.index || a.sample - b.sample,
  highest: (a, b) => a.failed - b.failed || b.reward - a.reward,
  lowest: (a, b) => a.failed - b.failed || a.reward - b.reward,
  longest: (a, b) => b.steps - a.steps,
};

const filters = byId("filters").elements;
const options = new Map(); // The listed rows' elements.
let allRows, matchingRows, shownRow;
let searches = 0;

export function showSamples(results) {
  allRows = results.flatMap((result) => result.rows);
  const choice = (value, name) => html("option", { value }, name);
  const outcomes = Object.entries(OUTCOMES).filter(([outcome]) => allRows.some((row) => row.outcome === outcome));
  fill(
    filters.outcome,
    choice("", "All outcomes"),
    outcomes.map((pair) => choice(...pair)),
  );
  fill(
    filters.run,
    choice("", "All runs"),
    results.map(({ run }) => choice(run.index, run.name)),
  );
  return applyFilters();
}

async function applyFilters() {
  const thisSearch = ++searches;
  const [outcome, run, query] = [filters.outcome.value, filters.run.value, filters.query.value.toLowerCase()];
  const candidates = allRows.filter((row) => (!outcome || row.outcome === outcome) && (!run || row.run.index === +run));
  const found = [];
  fill(byId("count"), "Searching…");
  for (const row of candidates) {
    // Rows are in the order of their blocks, so each block is opened once.
    if (!query || query === `#${row.task}` || mentions(await take(row.place), query)) found.push(row);
    if (thisSearch !== searches) return;
  }
  matchingRows = found.sort(ORDERS.task).sort(ORDERS[filters.order.value]);
  options.clear();
  fill(byId("rows")).parentElement.scrollTop = 0;
  listMore();
  await showRow(matchingRows[0]);
  if (thisSearch === searches) fill(byId("count"), `${number(found.length)} of ${plural(allRows.length, "sample")}`);
}

function mentions(value, query) {
  if (typeof value === "string") return value.toLowerCase().includes(query);
  return Object.entries(value ?? {}).some(([field, part]) => !UNSEARCHED_FIELDS.has(field) && mentions(part, query));
}

function listMore() {
  for (const row of matchingRows.slice(options.size, options.size + LISTED_AT_ONCE)) {
    const gist = row.steps > 1 ? `${plural(row.steps, "step")} · ${row.preview}` : row.preview;
    const option = html(
      "div.row",
      { role: "option", "aria-selected": false, tabindex: -1, onclick: () => showRow(row) },
      outcomeMark(row.outcome),
      html("div.label", html("div", html("strong", `#${row.task}`), runLabel(row.run)), html("p.quiet", gist)),
      amount(row.reward),
    );
    options.set(row, option);
    byId("rows").append(option);
  }
  byId("more").hidden = options.size === matchingRows.length;
}

async function showRow(row) {
  shownRow = row;
  const tabStop = options.has(row) ? row : matchingRows[0];
  for (const [listed, option] of options) {
    Object.assign(option, { ariaSelected: String(listed === row), tabIndex: listed === tabStop ? 0 : -1 });
  }
  if (row && row === matchingRows[options.size - 1]) listMore();
  const content = row ? await drawSample(row) : html("p.quiet", "No sample matches.");
  if (row === shownRow) fill(byId("sample"), content).scrollTop = 0;
}

async function drawSample(row) {
  const { turns, failure, seed, ending, seconds, tools } = structuredClone(await take(row.place));
  for (const message of turns.flatMap((turn) => turn.messages)) {
    message.images = await Promise.all(message.images.map(take));
  }
  const verdict = row.outcome !== "unjudged" && html("strong", `${OUTCOMES[row.outcome]}. `);
  const story = failure
    ? `After ${plural(row.steps, "step")}. It has no score, and is in no mean.`
    : `${ENDINGS[ending]} after ${plural(row.steps, "step")} with a return of ${number(row.reward)}.`;
  const particulars = `sample ${row.sample} · seed ${seed} · ${number(seconds)} s`;
  return [
    html("header", html("h2", `Task ${row.task}`, html("span", particulars)), siblingsOf(row)),
    tools && drawFolded("Tools", tools),
    turns.map((turn) => drawTurn(turn, row.run.name)),
    drawEnding(row.outcome, verdict, story),
    failure && drawError(failure),
  ];
}

/** Every run's samples of the same task. */
function siblingsOf(row) {
  const button = (other) => {
    const name = `${other.run.name}, sample ${other.sample}: ${OUTCOMES[other.outcome]}`;
    const onclick = () => showRow(other).then(() => byId("sample").querySelector("[aria-current=true]").focus());
    return html(
      "button",
      { title: name, "aria-label": name, "aria-current": other === row, onclick },
      outcomeMark(other.outcome),
    );
  };
  const group = ([run, rows]) => {
    const more = rows.length > MOST_SIBLINGS && `and ${number(rows.length - MOST_SIBLINGS)} more`;
    return html(`div.${hue(run)}`, runLabel(run), rows.slice(0, MOST_SIBLINGS).map(button), more);
  };
  const siblings = allRows.filter((other) => other.task === row.task).sort(ORDERS.task);
  const byRun = Map.groupBy(siblings, (other) => other.run);
  return html("div.siblings", Array.from(byRun, group));
}

byId("filters").oninput = applyFilters;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = listMore;
chooseByKeys(byId("rows"));
