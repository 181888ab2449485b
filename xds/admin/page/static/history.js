// The charts of the last hour, and the timeline of the last day.

import { badge, cell, html, moment, number, percent, svg, table, zoneName } from "./elements.js";

const HEIGHT = 100;
const milliseconds = (value) => `${number(value)} ms`;
// Each has the least top of its scale, so that a trifle does not fill the chart.
const CHARTS = [
  ["Requests that fail", "failing", percent, 0.05, (point) => point.failures / point.requests],
  ["Mean latency", "drained", milliseconds, 10, (point) => point.milliseconds / point.timed],
  ["Across zones", "crossing", percent, 0.05, (point) => point.crossing / (point.local + point.crossing)],
];

export function charts({ from, to, step, points }) {
  if (!points.length) return [html("small", {}, "No proxy has logged a request in the last hour.")];
  const chart = ([title, style, words, leastTop, read]) => {
    const values = points.map((point) => [point.at, read(point)]).filter(([, value]) => Number.isFinite(value));
    const peak = Math.max(0, ...values.map(([, value]) => value));
    const bar = ([at, value]) => {
      const height = Math.max((value / Math.max(peak, leastTop)) * HEIGHT, 1.5);
      return svg("rect", { x: at - from, y: HEIGHT - height, width: step, height, "data-key": at },
        svg("title", {}, `${moment(at)}: ${words(value)}`));
    };
    const told = values.length ? `last ${words(values.at(-1)[1])}, highest ${words(peak)}` : "not known";
    return html("figure", { class: style },
      html("figcaption", {}, html("b", {}, title), html("small", {}, told)),
      svg("svg", { viewBox: `0 0 ${to - from} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${told}` },
        values.map(bar)));
  };
  return [...CHARTS.map(chart), html("small", {}, `From ${moment(from)} to ${moment(to)}, over all Gateways.`)];
}

export function timeline({ rows }, filter) {
  if (!rows.length) return [html("p", { class: "quiet" }, filter ? "Nothing matches the filter." : "Nothing has gone wrong.")];
  return [table({}, ["Where", "What", "From", "To", "Why"], html("tbody", {}, rows.map(episode)))];
}

const episode = ({ state, subject, zones, reason, began, ended }) =>
  html("tr", { "data-key": `${state} ${subject} ${began}` },
    html("th", { scope: "row" }, html("div", {}, subject), html("small", {}, zones.map(zoneName).join(", "))),
    html("td", {}, badge(state)),
    cell("From", "figures", moment(began)),
    cell("To", "figures", ended === null ? "now" : moment(ended)),
    cell("Why", "why", reason));
