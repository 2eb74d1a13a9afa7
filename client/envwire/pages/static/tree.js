// Draws an episode's states as a graph, with a row for each.
import { fill, html, svg } from "./dom.js";
import { amount, outcomeMark, outcomeOf } from "./transcript.js";

const ROW_HEIGHT = 32;
const LANE_WIDTH = 18;
const MOST_WIDTH = 110;

/** `path` leads from the first state to the chosen one. */
export function drawTree(container, nodes, path, choose) {
  const places = layOut(nodes);
  const lanes = Math.max(...Array.from(places.values(), (place) => place.lane)) + 1;
  const x = (node) => 16 + places.get(node).lane * Math.min(LANE_WIDTH, MOST_WIDTH / lanes);
  const y = (node) => (places.get(node).row + 0.5) * ROW_HEIGHT;
  const onPath = new Set(path);
  const chosen = path.at(-1);

  const edge = (node, style) => {
    const parent = nodes[node.parent];
    const bend = Math.min(x(node) - x(parent), 12);
    const d = `M${x(parent)} ${y(parent)} V${y(node) - bend} q0 ${bend} ${bend} ${bend} H${x(node)}`;
    return svg(`path${style}`, { d });
  };
  const dot = (node) =>
    svg(`circle${onPath.has(node) ? ".taken" : ""}${node === chosen ? ".chosen" : ""}`, {
      cx: x(node),
      cy: y(node),
      r: node === chosen ? 5.5 : 4,
    });
  const row = (node) =>
    html(
      "div.row",
      {
        role: "option",
        "aria-selected": node === chosen,
        tabindex: node === chosen ? 0 : -1,
        style: { height: `${ROW_HEIGHT}px`, paddingLeft: `${x(node) + 14}px` },
        onclick: () => choose(node),
      },
      node.step > 0 && html("span.quiet", node.step),
      html("span.label", label(node)),
      Boolean(node.reward) && amount(node.reward),
      node.done && outcomeMark(outcomeOf(node.success)),
    );

  fill(
    container,
    [...places.keys()].map(row),
    svg(
      "svg",
      { height: nodes.length * ROW_HEIGHT, "aria-hidden": true },
      nodes.slice(1).map((node) => edge(node, "")),
      path.slice(1).map((node) => edge(node, ".taken")),
      nodes.map(dot),
    ),
  );
}

/** Depth first. A state's newest branch keeps its lane and older ones step aside, so no lines cross. */
function layOut(nodes) {
  const children = Map.groupBy(nodes, (node) => node.parent);
  const places = new Map();
  const pending = [[nodes[0], 0]];
  while (pending.length) {
    const [node, lane] = pending.pop();
    places.set(node, { lane, row: places.size });
    children
      .get(node.id)
      ?.toReversed()
      .forEach((child, age) => pending.push([child, age ? lane + 1 : lane]));
  }
  return places;
}

function label({ action }) {
  if (!action) return "Start";
  return [...action.calls.map((call) => `${call.name}()`), action.text.slice(0, 200)].join(" ").trim() || "(empty)";
}
