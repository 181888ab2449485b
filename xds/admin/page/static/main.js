// Polls the server while the page is visible. The address holds the backend shown and the filters.

import { detail } from "./detail.js";
import { html, moment, show } from "./elements.js";
import { charts, timeline } from "./history.js";
import { keyOf, needsAttention, notices, rows, summary } from "./list.js";
import { proxies } from "./proxies.js";

// In milliseconds.
const INTERVAL = 1000;
const STALE_AFTER = 2500; // without an answer
const TIMEOUT = 20000;

const ROWS_AT_FIRST = { rows: 50, proxies: 20, episodes: 10 };
const MOST_ROWS = 2000;

const part = (id) => document.getElementById(id);
const fields = { q: part("filter"), proxy: part("proxy-filter"), past: part("episode-filter"), price: part("price") };
const limits = { ...ROWS_AT_FIRST };
let chosen = ""; // until the reader chooses a backend, the page shows the first in the list
let chooseFirst = false;
let round = 0;
let nextPoll;
let watchdog;
let updatedAt;

class Refusal extends Error {}

async function ask(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT) });
  if (response.ok || response.status === 404) return response.json();
  throw new Refusal(response.status === 503 ? "The server is not ready." : `The server answers with error ${response.status}.`);
}

function addressOf(key) {
  const address = new URLSearchParams(key);
  for (const [name, field] of Object.entries(fields)) {
    if (field.value !== field.defaultValue) address.set(name, field.value);
  }
  return `#${address}`;
}

// Each choice is a step that Back undoes.
function choose(key) {
  if (key === chosen) return;
  chosen = key;
  history.pushState({ following: false }, "", addressOf(chosen));
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  for (const [name, field] of Object.entries(fields)) field.value = address.get(name) ?? field.defaultValue;
  const named = address.has("name") && !history.state?.following;
  chosen = named ? keyOf({ name: address.get("name"), gateway: address.get("gateway") ?? "" }) : "";
  refresh();
}

function render(overview, selected, backend, past) {
  const { backends, proxy_list: proxyList } = overview;
  const price = Math.max(fields.price.valueAsNumber || 0, 0);
  const focused = [...part("rows").children].findIndex((row) => row.contains(document.activeElement));
  document.title = needsAttention(overview) ? "(!) zonewise" : "zonewise";
  show(part("summary"), summary(overview, price));
  show(part("notices"), notices(overview));
  show(part("rows"), rows(backends, selected, addressOf));
  // If the row that had the focus has left the list, the one now in its place takes it.
  if (focused >= 0 && !part("rows").contains(document.activeElement)) {
    const links = part("rows").querySelectorAll("a");
    (links[Math.min(focused, links.length - 1)] ?? fields.q).focus({ preventScroll: true });
  }
  offerMore("rows", backends);
  show(part("proxy-rows"), proxies(proxyList));
  offerMore("proxies", proxyList);
  show(part("charts"), charts(past.chart));
  show(part("episodes"), timeline(past, fields.past.value));
  offerMore("episodes", past);
  part("detail").hidden = !backend;
  if (backend) show(part("detail"), backend.error ? [html("p", { class: "quiet" }, backend.error)] : detail(backend, price));
  const address = addressOf(selected);
  if (address !== (location.hash || "#") || history.state?.following !== !chosen) {
    history.replaceState({ following: !chosen }, "", address);
  }
}

function offerMore(list, { matching, rows }) {
  const [button, hidden] = [part(`more-${list}`), matching - rows.length];
  button.hidden = !hidden;
  button.disabled = limits[list] === MOST_ROWS;
  button.textContent = button.disabled ? `Filter to see the other ${hidden}` : `Show more (${hidden} left)`;
}

function markStale(cause) {
  const age = updatedAt ? ` What follows is from ${moment(updatedAt / 1000)}.` : "";
  const text = cause && `Stale. ${cause}${age}`;
  // A screen reader would read it out again at each assignment.
  if (part("offline").textContent !== text) part("offline").textContent = text;
  part("offline").hidden = !cause;
  document.body.classList.toggle("offline", Boolean(cause));
  if (cause) document.title = "(stale) zonewise";
}

async function refresh() {
  clearTimeout(nextPoll);
  watchdog ??= setTimeout(markStale, STALE_AFTER, "The server does not answer.");
  const mine = ++round;
  let failure = "";
  try {
    const query = { q: fields.q.value, limit: limits.rows, proxy: fields.proxy.value, proxy_limit: limits.proxies };
    const [overview, past] = await Promise.all([
      ask(`page/overview?${new URLSearchParams(query)}`),
      ask(`page/history?${new URLSearchParams({ q: fields.past.value, limit: limits.episodes })}`),
    ]);
    if (mine !== round) return;
    const [first] = overview.backends.rows;
    if (chooseFirst && first) choose(keyOf(first));
    chooseFirst = false;
    const selected = chosen || (first ? keyOf(first) : "");
    const backend = selected && (await ask(`page/backend?${selected}`));
    if (mine !== round) return;
    render(overview, selected, backend, past);
    updatedAt = new Date();
  } catch (error) {
    if (mine !== round) return;
    failure = error instanceof Refusal ? error.message : "The server does not answer.";
  }
  watchdog = clearTimeout(watchdog);
  markStale(failure);
  if (!document.hidden) nextPoll = setTimeout(refresh, INTERVAL);
}

for (const [list, filter] of [["rows", fields.q], ["proxies", fields.proxy], ["episodes", fields.past]]) {
  filter.addEventListener("input", () => {
    limits[list] = ROWS_AT_FIRST[list];
    refresh();
  });
  part(`more-${list}`).addEventListener("click", () => {
    limits[list] = Math.min(limits[list] * 4, MOST_ROWS);
    refresh();
  });
}
fields.q.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  chooseFirst = true;
  refresh();
});
fields.price.addEventListener("input", refresh);
// A click on the row that is already shown changes no address, so the click itself chooses.
part("rows").addEventListener("click", (event) => {
  const row = event.target.closest("[data-key]");
  if (!row || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  choose(row.dataset.key);
  refresh();
});
part("summary").addEventListener("click", (event) => part(event.target.closest("button")?.dataset.goto)?.focus());
window.addEventListener("popstate", readAddress);
document.addEventListener("visibilitychange", refresh);
readAddress();
