// The report's tables. Every figure in them comes from the run's summary.
import { html, number } from "./dom.js";
import { intervalPlot, percent, runLabel } from "./plots.js";
import { drawFolded } from "./transcript.js";

/** A row for each environment and a column for each run. */
export function overviewTable(runs, environments) {
  const row = ([name, results], index) =>
    html(
      "tr",
      html("th", { scope: "row" }, html("a", { href: `#${index}` }, name)),
      runs.map((run) => html("td.wide", headline(results.find((result) => result.run === run)))),
    );
  return table(
    ["Environment", ...runs.map(runLabel)].map((name) => html("th.wide", name)),
    [...environments].map(row),
  );
}

/** A row for each run of one environment. Columns that no run has a figure for are left out. */
export function scoresTable(results) {
  const keysOf = (field) => [...new Set(results.flatMap(({ summary }) => Object.keys(summary[field])))];
  const k = greatestK(results);
  const columns = [
    [`pass@${k}`, ({ pass_at }) => (k > 1 ? pass_at[k] : null), percent],
    ["Return", (summary) => summary.reward],
    ...keysOf("signals").map((name) => [html("code", name), (summary) => summary.signals[name]]),
    ["Steps", (summary) => summary.steps],
    ["Tokens in", (summary) => summary.prompt_tokens],
    ["Tokens out", (summary) => summary.response_tokens],
    ["Tasks", (summary) => summary.tasks],
    ["Scored", (summary) => summary.scored],
    ["Failed", (summary) => summary.failed, (count) => html(count ? "strong.caution" : "span", number(count))],
  ].filter(([, read]) => results.some(({ summary }) => read(summary) != null));
  const hasVerdicts = results.some(({ summary }) => summary.success);

  const row = ({ run, summary }) =>
    html(
      "tr",
      html("th", { scope: "row" }, runLabel(run)),
      hasVerdicts && html("td.wide", summary.success ? successRate(summary.success, run) : "–"),
      columns.map(([, read, show = number]) => html("td", read(summary) == null ? "–" : show(read(summary)))),
    );
  const headings = columns.map(([name]) => html("th", name));
  return table(
    [html("th.wide", "Run"), hasVerdicts && html("th.wide", "Success, with its 95% interval"), headings],
    results.map(row),
  );
}

/** What a reader must know before comparing the rows, and how each run was made. */
export function remarks(results) {
  const differ = (read) => new Set(results.map(read).filter(Boolean)).size > 1;
  const cautions = [
    differ((result) => result.fingerprint) && "These runs used different data, options or versions of the environment.",
    differ((result) => result.summary.tasks) && "These runs were scored on different numbers of tasks.",
    ...results.flatMap(({ run, summary }) =>
      [
        ...Object.entries(summary.failures).map(
          ([why, count]) => `${number(count)} failed, and are in no mean (${why})`,
        ),
        summary.success_at_worst != null &&
          `success is ${percent(summary.success_at_worst)} if all that failed or once ran out of time are unsolved`,
        summary.unfinished > 0 && `${number(summary.unfinished)} met a limit before any verdict, and count as unsolved`,
        passCoverage(summary, greatestK(results)),
        summary.missing > 0 && `${number(summary.missing)} not run yet`,
        summary.cut_replies > 0 && `${number(summary.cut_replies)} of its replies stopped at the limit on their length`,
      ].map((words) => words && `${run.name}: ${words}.`),
    ),
  ];
  const settings = results.map(({ run, subject }) => `${run.name}\n${run.details}\n${subject}`).join("\n\n");
  return html(
    "div.remarks",
    cautions.map((words) => words && html("p.caution", words)),
    drawFolded("Settings", settings),
  );
}

function greatestK(results) {
  return Math.max(1, ...results.flatMap(({ summary }) => Object.keys(summary.pass_at)));
}

function passCoverage({ pass_tasks, tasks }, k) {
  return pass_tasks[k] < tasks && `pass@${k} is of only ${number(pass_tasks[k])} of the tasks`;
}

function headline(result) {
  if (!result) return "–";
  const { success, reward, failed } = result.summary;
  return [
    success ? successRate(success, result.run) : `return ${number(reward)}`,
    failed > 0 && html("p.caution", `${number(failed)} failed`),
  ];
}

function successRate(rate, run) {
  const range = html("span.quiet", `${percent(rate.low).slice(0, -1)}–${percent(rate.high)}`);
  return html("div.rate", html("strong", percent(rate.value)), intervalPlot(rate, run), range);
}

function table(headings, rows) {
  return html("div.scroller", { tabindex: 0 }, html("table", html("thead", html("tr", headings)), html("tbody", rows)));
}
