// Draws an episode's states as a graph, with a row for each.
import { arrange, html, remembering, svg } from "./dom.js";
import { amount, outcomeMark, outcomeOf } from "./transcript.js";

const ROW_HEIGHT = 32;
const LANE_WIDTH = 18;
const MOST_WIDTH = 110;

/** Gives `draw(nodes, path)`, where `path` leads from the first state to the chosen one. */
export function treeIn(container, choose) {
  const [graph, edges, takenEdges] = [svg("svg", { "aria-hidden": true }), svg("path"), svg("path.taken")];
  const dot = remembering((node, cx, cy, isTaken, isChosen) =>
    svg(`circle${isTaken ? ".taken" : ""}${isChosen ? ".chosen" : ""}`, { cx, cy, r: isChosen ? 5.5 : 4 }),
  );
  const row = remembering((node, x, isChosen) =>
    html(
      "div.row",
      {
        role: "option",
        "aria-selected": isChosen,
        tabindex: isChosen ? 0 : -1,
        style: { height: `${ROW_HEIGHT}px`, paddingLeft: `${x + 14}px` },
        onclick: () => choose(node),
      },
      node.step > 0 && html("span.quiet", node.step),
      html("span.label", label(node)),
      Boolean(node.reward) && amount(node.reward),
      node.done && outcomeMark(outcomeOf(node.success)),
    ),
  );

  return (nodes, path) => {
    const places = layOut(nodes);
    const lanes = Math.max(...Array.from(places.values(), (place) => place.lane)) + 1;
    const x = (node) => 16 + places.get(node).lane * Math.min(LANE_WIDTH, MOST_WIDTH / lanes);
    const y = (node) => (places.get(node).row + 0.5) * ROW_HEIGHT;
    const edge = (node) => {
      const parent = nodes[node.parent];
      const bend = Math.min(x(node) - x(parent), 12);
      return `M${x(parent)} ${y(parent)} V${y(node) - bend} q0 ${bend} ${bend} ${bend} H${x(node)}`;
    };
    const [onPath, chosen] = [new Set(path), path.at(-1)];
    const dots = nodes.map((node) => dot(node, x(node), y(node), onPath.has(node), node === chosen));
    const rows = Array.from(places.keys(), (node) => row(node, x(node), node === chosen));
    graph.setAttribute("height", nodes.length * ROW_HEIGHT);
    edges.setAttribute("d", nodes.slice(1).map(edge).join(" "));
    takenEdges.setAttribute("d", path.slice(1).map(edge).join(" "));
    arrange(container, [...rows, arrange(graph, [edges, takenEdges, ...dots])]);
  };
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
