// Builds elements. Strings only ever become text nodes, so nothing that a model or an environment says is markup.

export const byId = (id) => document.getElementById(id);

/** html("p.note", {title: "Why"}, "text", child): a tag with classes, optional attributes, and children. */
export const html = (selector, ...content) => build("http://www.w3.org/1999/xhtml", selector, content);
export const svg = (selector, ...content) => build("http://www.w3.org/2000/svg", selector, content);

function build(namespace, selector, content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, content);
}

/** Replaces the children. Arrays are flattened; null, undefined, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/** Gives an element these children, and leaves in place those that it has: laying out a thousand again is slow. */
export function arrange(element, children) {
  const wanted = new Set(children);
  for (const child of [...element.children]) if (!wanted.has(child)) child.remove();
  let next = element.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else element.insertBefore(child, next);
  }
  return element;
}

/** `draw(object, ...details)`, which gives an object the same element for as long as the details stay the same. */
export function remembering(draw) {
  const drawn = new WeakMap();
  return (object, ...details) => {
    const key = details.join();
    if (drawn.get(object)?.key !== key) drawn.set(object, { key, element: draw(object, ...details) });
    return drawn.get(object).element;
  };
}

/** Lets the arrow keys, Home and End choose among a list's options. */
export function chooseByKeys(list) {
  list.addEventListener("keydown", (event) => {
    const options = [...list.querySelectorAll("[role=option]")];
    const here = options.indexOf(event.target);
    const next = options[{ ArrowUp: here - 1, ArrowDown: here + 1, Home: 0, End: options.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.click();
    list.querySelector("[aria-selected=true]").focus();
  });
}

const numbers = new Intl.NumberFormat("en", {
  maximumFractionDigits: 3,
  maximumSignificantDigits: 2,
  roundingPriority: "morePrecision",
  signDisplay: "negative",
});
export const number = (value) => (value == null ? "–" : numbers.format(value));
export const plural = (count, noun, nouns = `${noun}s`) => `${number(count)} ${count === 1 ? noun : nouns}`;
