// Draws the turns that turns.py describes.
import { html, number } from "./dom.js";

const SHOWN_CHARACTERS = 20_000;
const SPEAKERS = new Map([
  ["user", "Environment"],
  ["system", "System"],
  ["tool", "Tool result"],
]);

export const OUTCOMES = { solved: "Solved", unsolved: "Not solved", unjudged: "No verdict", failed: "Failed" };
export const outcomeMark = (outcome) => html(`span.mark.${outcome}`, { role: "img", "aria-label": OUTCOMES[outcome] });
export const outcomeOf = (success) => (success == null ? "unjudged" : success ? "solved" : "unsolved");
export const amount = (value) => html(`span.amount${value > 0 ? ".gain" : value < 0 ? ".loss" : ""}`, number(value));

/** One turn: the action, what the environment answered, and how it was judged. `control` goes in its heading. */
export function drawTurn(turn, actor, control) {
  return html(
    "section.turn",
    html("header", html("h3", turn.step ? `Step ${turn.step}` : "Start"), control),
    turn.action && drawAction(turn.action, actor),
    turn.messages.map(drawMessage),
    turn.signals?.map(drawFeedback),
    html("footer", turn.signals && drawRewards(turn), turn.info && drawFolded("Info", turn.info)),
  );
}

export const drawEnding = (outcome, ...words) => html(`p.ending.${outcome}`, outcomeMark(outcome), html("span", words));

export const drawError = ({ kind, message }) =>
  html("div.error", { role: "alert" }, html("strong", kind), drawText(message));

export const drawFolded = (title, text) => html("details.info", html("summary", title), drawText(text));

/** Laying out megabytes of text would freeze the page, so the rest waits for a click. */
function drawText(text) {
  const block = html("pre", text.slice(0, SHOWN_CHARACTERS));
  if (text.length > SHOWN_CHARACTERS) {
    const onclick = () => block.replaceChildren(text);
    block.append("… ", html("button.link", { onclick }, `Show all ${number(text.length)} characters`));
  }
  return block;
}

function drawAction({ text, reasoning, calls, wasCut }, actor) {
  return html(
    "div.message.action",
    html("h4", actor),
    reasoning && drawFolded("Reasoning", reasoning),
    text ? drawText(text) : !calls.length && html("p.quiet", "An empty reply"),
    wasCut && html("p.caution", "This reply stopped at the limit on its length."),
    calls.map((call) =>
      html(
        "div.call",
        html("h4", "Calls ", html("code", call.name)),
        call.arguments && drawText(call.arguments),
        call.error && html("p.loss", call.error),
      ),
    ),
  );
}

function drawMessage({ role, name, text, images = [], isError }) {
  return html(
    `div.message${isError ? ".refused" : ""}`,
    html("h4", isError ? "Tool error" : (SPEAKERS.get(role) ?? role), name && [" from ", html("code", name)]),
    text && drawText(text),
    images.map((src) => html("img", { src, alt: "An image from the environment" })),
  );
}

function drawRewards({ signals, reward }) {
  const scored = signals.filter((signal) => signal.reward != null);
  const addsUp = scored.length > 1 || scored.some((signal) => signal.weight !== 1);
  const chip = ({ name, reward_type: type, reward, weight }) =>
    html("li.chip", { title: `${type} signal` }, name, amount(reward), weight !== 1 && `× ${number(weight)}`);
  const total = addsUp && html("li.chip.total", "total", amount(reward));
  return scored.length > 0 && html("ul.signals", scored.map(chip), total);
}

function drawFeedback({ name, feedback }) {
  return feedback && html("div.feedback", html("h4", "Feedback from ", html("code", name)), drawText(feedback));
}
