// The report's plots. A result is one run of one environment.
import { html, number, svg } from "./dom.js";
import { OUTCOMES } from "./transcript.js";

const FRAME = { width: 360, height: 176, left: 38, right: 346, top: 8, bottom: 154 };
const MOST_BARS = 12;
const HUES = 8;

export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const hue = (run) => `hue${run.index % HUES}`;
export const runLabel = (run) => html(`span.run.${hue(run)}`, { title: run.name }, run.name);

/** A rate on a scale from 0 to 1, with whiskers for its confidence interval. */
export function intervalPlot({ value, low, high }, run) {
  return html(
    `div.interval.${hue(run)}`,
    { "aria-hidden": true },
    html("span.extent", { style: { width: percent(value) } }),
    html("span.whiskers", { style: { left: percent(low), width: percent(high - low) } }),
  );
}

export function outcomesPlot(results) {
  const bars = results.map(({ run, rows }) => {
    const groups = Object.groupBy(rows, (row) => row.outcome);
    const parts = Object.entries(OUTCOMES).filter(([outcome]) => groups[outcome]);
    const words = ([outcome, name]) => `${number(groups[outcome].length)} ${name.toLowerCase()}`;
    const segment = (part) => html(`span.${part[0]}`, { title: words(part), style: { flex: groups[part[0]].length } });
    const counts = html("span.quiet", parts.map(words).join(" · "));
    return html("div.stack", runLabel(run), counts, html("div", parts.map(segment)));
  });
  return figure("Outcomes", "samples", bars);
}

export function passPlot(results) {
  const ks = [...new Set(results.flatMap(({ summary }) => Object.keys(summary.pass_at)))].sort((a, b) => a - b);
  if (ks.length < 2) return null;
  const x = (k) => across(0.04 + (0.92 * Math.log(k)) / Math.log(ks.at(-1)));
  const lines = results.map(({ run, summary }) => {
    const points = Object.entries(summary.pass_at);
    const dot = ([k, rate]) =>
      svg("circle", { cx: x(k), cy: up(rate), r: 4 }, svg("title", `${run.name}: pass@${k} is ${percent(rate)}`));
    const line = svg("polyline", { points: points.map(([k, rate]) => [x(k), up(rate)]).join(" ") });
    return svg(`g.${hue(run)}`, line, points.map(dot));
  });
  return figure(
    "pass@k",
    "success in k tries",
    frame(
      ks.map((k) => [x(k), k]),
      lines,
    ),
  );
}

export function returnsPlot(results) {
  const rounded = (row) => Number(row.reward.toFixed(9)); // Or 0.1 + 0.2 and 0.3 would each get a bar.
  const returns = results.map(({ rows }) => rows.filter((row) => !row.failed).map(rounded));
  const values = [...new Set(returns.flat())].sort((a, b) => a - b);
  if (!values.length) return null;
  const { labels, binOf, width } = binsOf(values);
  const centre = (bin) => across((bin + 0.5) / labels.length);
  const barWidth = Math.min(26, (0.8 * (FRAME.right - FRAME.left)) / labels.length / results.length);
  const bars = results.map(({ run }, place) => {
    const bar = ([bin, members]) => {
      const share = members.length / returns[place].length;
      const x = centre(bin) + (place - results.length / 2) * barWidth;
      const shape = { x, y: up(share), width: 0.9 * barWidth, height: FRAME.bottom - up(share), rx: 2 };
      return svg("rect", shape, svg("title", `${run.name}: ${percent(share)} at ${labels[bin]}`));
    };
    return svg(`g.${hue(run)}`, Array.from(Map.groupBy(returns[place], binOf), bar));
  });
  const stride = labels.join(" ").length > 40 ? 2 : 1;
  const ticks = labels.map((label, bin) => [centre(bin), label]).filter((_, bin) => bin % stride === 0);
  return figure("Returns", width ? `to the nearest ${number(width)}` : "share of scored samples", frame(ticks, bars));
}

/** A bin for each of a few values. More are rounded to a multiple of 1, 2 or 5 times a power of ten. */
function binsOf(values) {
  if (values.length <= MOST_BARS) return { labels: values.map(number), binOf: (value) => values.indexOf(value) };
  const least = (values.at(-1) - values[0]) / MOST_BARS;
  const width = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((step) => step >= least);
  const first = Math.round(values[0] / width);
  const binOf = (value) => Math.round(value / width) - first;
  const labels = Array.from({ length: binOf(values.at(-1)) + 1 }, (_, bin) => number((first + bin) * width));
  return { labels, binOf, width };
}

const across = (share) => FRAME.left + share * (FRAME.right - FRAME.left);
const up = (share) => FRAME.bottom - share * (FRAME.bottom - FRAME.top);
const figure = (title, unit, plot) => html("figure.card", html("h2", title, html("span", unit)), plot);

/** Axes for shares from 0 to 100%. `ticks` are pairs of x and a label. */
function frame(ticks, marks) {
  return svg(
    "svg.plot",
    { viewBox: `0 0 ${FRAME.width} ${FRAME.height}` },
    [0, 0.25, 0.5, 0.75, 1].map((share) => [
      svg("line", { x1: FRAME.left, x2: FRAME.right, y1: up(share), y2: up(share) }),
      svg("text", { x: FRAME.left - 6, y: up(share) + 4, "text-anchor": "end" }, `${100 * share}%`),
    ]),
    ticks.map(([x, label]) => svg("text", { x, y: FRAME.height - 5, "text-anchor": "middle" }, label)),
    marks,
  );
}
