// Everything on the page is built here, from text nodes. No string is ever parsed as markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that focus and selected text outlast an update.
// An element with a data-key stays the same element wherever it moves among its siblings.
export function show(parent, wanted) {
  const old = [...parent.childNodes];
  const byKey = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const nodes = wanted.filter(Boolean).map((node, index) => {
    const twin = keyOf(node) ? byKey.get(keyOf(node)) : !keyOf(old[index]) && old[index];
    byKey.delete(keyOf(node));
    return twin && twin.nodeName === node.nodeName ? updated(twin, node) : node;
  });
  const kept = new Set(nodes);
  for (const node of old) if (!kept.has(node)) node.remove();
  // Moving an element takes its focus away, so the others move around the one that has it.
  const focused = nodes.find((node) => node.contains(document.activeElement));
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node === focused) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const keyOf = (node) => node?.dataset?.key;

function updated(old, node) {
  if (old.isEqualNode(node)) return old;
  if (node.nodeType !== Node.ELEMENT_NODE) return node;
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  show(old, [...node.childNodes]);
  return old;
}

// The server names the states, since its filter must find the words that the page shows.
export const badge = (state) => html("span", { class: `badge ${styleOf(state)}` }, state);
export const styleOf = (state) => state.replaceAll(" ", "-");

// On a narrow screen a table's rows become blocks, and each cell shows its column's title.
export const table = (attributes, titles, bodies) =>
  html("table", attributes,
    html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))), bodies);
export const cell = (title, style, ...children) => html("td", { "data-title": title, class: style }, ...children);

// Every time on the page is in UTC, as in the log, the drains' own words and Kubernetes.
export const moment = (seconds) => new Date(seconds * 1000).toISOString().replace(/\.\d+/, "");

export const zoneName = (zone) => zone || "unknown zone";
export const percent = (share) => (0 < share && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);
export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
export const counted = (count, one, many) => `${number(count)} ${count === 1 ? one : many}`;
export const perSecond = (rate) => (0 < rate && rate < 0.05 ? "<0.1/s" : `${number(rate)}/s`);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const joined = (facts) => facts.filter(Boolean).join(" · ");

// Like `joined`, but a line breaks between two phrases and not inside one.
export const phrases = (facts) =>
  facts.filter(Boolean).flatMap((fact, index) => [index && " · ", html("span", { class: "phrase" }, fact)]);
