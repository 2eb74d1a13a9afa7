// The report. The address holds the number of the environment that is shown.
import { byId, fill, html, plural } from "./dom.js";
import { outcomesPlot, passPlot, returnsPlot } from "./plots.js";
import { showSamples } from "./samples.js";
import { overviewTable, remarks, scoresTable } from "./scores.js";
import { outcomeOf } from "./transcript.js";
import { take } from "./unpacking.js";

const report = await take(["index-0", 0]);
report.runs.forEach((run, index) => (run.index = index));
for (const result of report.results) {
  result.run = report.runs[result.run];
  for (const row of result.rows) {
    // As in the success rate: where there are verdicts, an episode without one is not solved.
    const success = result.summary.success && Boolean(row.success);
    Object.assign(row, { run: result.run, outcome: row.failed ? "failed" : outcomeOf(success) });
  }
}
const environments = Map.groupBy(report.results, (result) => result.summary.environment);

function showEnvironment() {
  const chosen = [...environments][location.hash.slice(1)] ? Number(location.hash.slice(1)) : 0;
  const [name, results] = [...environments][chosen];
  document.title = `${name} · envwire report`;
  byId("overview")
    .querySelectorAll("a")
    .forEach((link, index) => (link.ariaCurrent = String(index === chosen)));
  fill(byId("scores"), html("h2", name), scoresTable(results), remarks(results));
  fill(byId("plots"), outcomesPlot(results), passPlot(results), returnsPlot(results));
  showSamples(results);
}

const sampleCount = report.results.reduce((sum, result) => sum + result.rows.length, 0);
const totals = [
  plural(report.runs.length, "run"),
  plural(environments.size, "environment"),
  plural(sampleCount, "sample"),
];
fill(byId("totals"), totals.join(" · "));
if (environments.size > 1) fill(byId("overview"), html("h2", "Environments"), overviewTable(report.runs, environments));
window.onhashchange = showEnvironment;
showEnvironment();
