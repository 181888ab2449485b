// The summary, the notices and the list of backends.

import { monthlyCost } from "./cost.js";
import { badge, counted, html, joined, number, percent, phrases, styleOf, sum } from "./elements.js";

export const keyOf = ({ name, gateway }) => String(new URLSearchParams({ name, gateway }));

const figure = (id, state, value, label, ...note) =>
  html("div", { id, class: `figure ${styleOf(state)}` },
    html("strong", {}, value), " ", html("span", {}, label), html("small", {}, ...note));

const tally = (states) => phrases(states.map(([state, count]) => `${number(count)} ${state}`));
const total = (states) => sum(states.map(([, count]) => count));

export const needsAttention = ({ backends, proxy_list: proxies, errors }) =>
  Boolean(backends.states.length || proxies.states.length || errors);

export const summary = (overview, price) =>
  [health(overview), clients(overview.backends.outcome), locality(overview.backends.locality, price), fleet(overview)];

// Green says that all is well, so any trouble anywhere takes the colour away.
function health(overview) {
  const { states, total: all, unmeasured } = overview.backends;
  if (states.length) {
    const value = `${number(total(states))} of ${number(all)}`;
    return figure("health", states[0][0], value, "backends need attention", tally(states));
  }
  if (overview.lost) return figure("health", "error", number(overview.lost), overview.lost === 1 ? "zone has" : "zones have", "lost every proxy");
  const label = all === 1 ? "backend" : "backends";
  if (overview.errors) return figure("health", "error", number(all), label, `${counted(overview.errors, "error", "errors")} below`);
  if (needsAttention(overview)) return figure("health", "", number(all), label, "some proxies need attention");
  if (unmeasured) return figure("health", "", number(all), label, `no trouble is reported, but ${number(unmeasured)} unmeasured`);
  return figure("health", all ? "preferred" : "", number(all), label, "none needs attention");
}

function clients({ rate, failed, failing, latency, retries }) {
  if (failed === null) return figure("clients", "", "–", "of requests fail", "no proxy reports any");
  return figure("clients", failing ? "failing" : "", percent(failed), "of requests fail",
    joined([`${number(rate)} a second`, latency !== null && `${number(latency)} ms on average`,
      retries >= 0.05 && `${number(rate + retries)} attempts a second`]));
}

function locality({ local, local_without: localWithout, cross_bytes: bytes, cross_bytes_without: without, priced, unpriced }, price) {
  const label = "stay in their zone";
  if (local === null && !priced) return figure("locality", "", "–", label, "no traffic between known zones is reported");
  const bill = `crossing costs ${monthlyCost(bytes, price)} a month, against ${monthlyCost(without, price)}`;
  return figure("locality", "", local === null ? "–" : percent(local), label,
    phrases([local !== null && `${percent(localWithout)} with no preference`, priced && bill,
      priced && `not counting callouts, mirrors${unpriced ? ` or ${counted(unpriced, "backend", "backends")} with unmeasured bytes` : " or health checks"}`,
      !priced && "bytes are not measured"]));
}

function fleet({ proxies, proxy_list: { states, total: all }, peers, lost }) {
  const list = (text) => html("button", { type: "button", "data-goto": "proxies" }, text);
  if (lost) return figure("fleet", "error", "Lost", "proxies", list(`${number(proxies.synced)} in sync on this replica`));
  if (states.length) {
    return figure("fleet", states[0][0], `${number(total(states))} of ${number(all)}`, "proxies in trouble", list(tally(states)));
  }
  const others = peers && `traffic includes ${counted(peers, "other", "others")}`;
  return figure("fleet", "", `${number(proxies.synced)} of ${number(all)}`, "proxies in sync",
    list(joined(["on this replica", others])));
}

export function notices(overview) {
  const further = overview.further_notices;
  return [
    ...overview.notices.map(({ severity, text }) => html("li", { class: `notice ${severity}` }, text)),
    further && html("li", { class: "notice" }, `And ${further} more, which zonewise check lists.`),
  ];
}

export function rows(backends, selected, addressOf) {
  if (!backends.rows.length) {
    const text = backends.total ? "Nothing matches the filter." : "There is no Service port and no route yet.";
    return [html("li", { class: "quiet" }, text)];
  }
  return backends.rows.map((row) => html("li", { "data-key": keyOf(row) },
    html("a", { href: addressOf(keyOf(row)), "aria-current": keyOf(row) === selected, class: row.in_use ? "" : "unused" },
      html("b", {}, row.backend), badge(row.state), html("small", {}, row.used_by), html("small", {}, phrases(row.facts)))));
}
