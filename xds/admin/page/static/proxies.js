// This replica's proxies, those in trouble first.

import { badge, cell, html, table, zoneName } from "./elements.js";

export function proxies({ rows, total }) {
  if (!rows.length) {
    return [html("p", { class: "quiet" }, total ? "Nothing matches the filter." : "No proxy is connected to this replica.")];
  }
  return [table({}, ["Proxy", "State", "Zone", "Gateway", "Cause"], html("tbody", {}, rows.map(proxy)))];
}

const proxy = ({ id, address, state, zone, gateway, causes }) =>
  html("tr", { "data-key": `${id} ${address}` },
    html("th", { scope: "row" }, html("div", {}, id), html("small", {}, address)),
    html("td", {}, badge(state)),
    cell("Zone", "", zoneName(zone)),
    cell("Gateway", "", gateway),
    cell("Cause", "why", causes.map((cause) => html("div", {}, cause))));
