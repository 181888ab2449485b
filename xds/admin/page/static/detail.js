// One backend: what is wrong, what clients get, where traffic goes, and each zone's priorities.

import { crossing, monthlyCost } from "./cost.js";
import { drawing } from "./drawing.js";
import { badge, cell, html, number, percent, perSecond, table, zoneName } from "./elements.js";

const LEGEND = { local: "same zone", crossing: "other zone", "on-backup": "backup", failing: "failing" };
const UNREPORTED = {
  Requests: "no proxy reports any",
  Connections: "no open connection is reported",
  Sessions: "Envoy reports none for UDP",
};
const NAMES_ITS_ZONE = ["drained", "sick"];

export function detail(backend, price) {
  const { summary, measured, zones, outcomes, unit } = backend;
  const heading = [
    html("h2", {}, summary.backend),
    html("p", { class: "quiet" }, summary.used_by, summary.mode && ` · mode ${summary.mode}`),
    html("ul", { id: "issues" }, summary.issues.map(issue)),
  ];
  if (!zones.length) return heading;
  return [
    ...heading,
    html("div", { class: "caption" },
      html("h3", {}, measured ? "Traffic, as proxies report it" : `Traffic, as planned: ${UNREPORTED[unit]}`),
      Object.entries(LEGEND).map(([kind, text]) => html("span", { class: `key ${kind}` }, text))),
    drawing(backend),
    html("p", { id: "crossing", class: "quiet" }, crossing(summary.locality, price)),
    html("p", { id: "desired", class: "quiet" }, desiredPods(backend, price)),
    html("div", {}, outcomes.length &&
      table({ id: "outcomes" }, ["Clients in", unit, "Failed", "Attempts", "Mean latency", "In progress"],
        html("tbody", {}, outcomes.map((each) => outcome(each, unit))))),
    table({ id: "priorities" }, ["Proxies in", "Priority", "Endpoints", "Why"], zones.map(priorities)),
  ];
}

function desiredPods({ desired, targets, summary: { locality } }, price) {
  if (!desired) return "";
  const ready = (zone) => targets.find((target) => !target.backup && target.zone === zone)?.ready ?? 0;
  const counts = Object.entries(desired.pods).map(([zone, count]) => `${count} in ${zoneName(zone)} (${ready(zone)} ready)`);
  const told = `Its demand calls for pods: ${counts.join(", ")}.`;
  const crosses = 1 - (locality.local ?? 1);
  if (crosses - desired.cross_zone < 0.01) return told;
  const saved = locality.cross_bytes * (1 - desired.cross_zone / crosses);
  return `${told} Then ${percent(desired.cross_zone)} would cross zones${saved ? `, saving ${monthlyCost(saved, price)} a month` : ""}.`;
}

const issue = ({ state, zones, reason }) =>
  html("li", {}, badge(state),
    html("span", {}, zones.length && !NAMES_ITS_ZONE.includes(state) && html("b", {}, `In ${zones.map(zoneName).join(", ")}:`), ` ${reason}`));

const outcome = ([zone, { rate, failed, failing, latency, retries, in_progress: inProgress }], unit) =>
  html("tr", {},
    html("th", { scope: "row" }, zoneName(zone)),
    cell(unit, "figures", perSecond(rate)),
    cell("Failed", failing ? "figures failing" : "figures", failed === null ? "–" : percent(failed)),
    cell("Attempts", "figures", perSecond(rate + retries)),
    cell("Mean latency", "figures", latency === null ? "–" : latency < 1 ? "<1 ms" : `${number(latency)} ms`),
    cell("In progress", "figures", number(Math.round(inProgress))));

function priorities(zone) {
  const head = html("th", { scope: "rowgroup", rowspan: zone.groups.length || 1 },
    html("div", {}, zoneName(zone.name)), badge(zone.state));
  if (!zone.groups.length) return html("tbody", {}, html("tr", {}, head, html("td", { colspan: 3 }, zone.reason)));
  return html("tbody", {}, zone.groups.map((group, index) => {
    const counts = Object.entries(group.endpoints).map(([name, count]) => `${count} in ${zoneName(name)}`);
    return html("tr", { class: group.serves ? "serves" : "behind" },
      !index && head,
      cell("Priority", "priority", `${group.priority}`, group.share < 1 && ` (${percent(group.share)})`,
        group.serves && group.priority && ", serving"),
      cell("Endpoints", "endpoints", group.backup && `${group.backend}: `, counts.join(", ")),
      cell("Why", "why", group.reason, " ", group.decided_by && html("small", {}, group.decided_by)));
  }));
}
