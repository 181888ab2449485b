// Zones of proxies on the left, zones of endpoints on the right, and a band for each flow.
// The boxes are HTML, so that long names wrap. They are all of one height, and the bands stretch.

import { html, joined, number, percent, perSecond, sum, svg, zoneName } from "./elements.js";

const WIDTH = 100;
const ROW = 100;
const WIDEST_BAND = 60;
const THINNEST_BAND = 2;

export function drawing({ zones, targets, links, measured, counts_open: countsOpen }) {
  const measure = countsOpen ? (count) => `${number(count)} open` : perSecond;
  const sources = [...new Set([...zones.map((zone) => zone.name), ...links.map((link) => link.source)])].sort();
  const leaving = sources.map((source) => links.filter((link) => link.source === source));
  const arriving = targets.map((target) => links.filter((link) => reaches(link, target)));
  const scale = WIDEST_BAND / (Math.max(...[...leaving, ...arriving].map(amount)) || 1);
  const [starts, ends] = [stacked(leaving, scale), stacked(arriving, scale)];
  const rows = Math.max(sources.length, targets.length);

  const band = (link) => {
    const { backup } = targets.find((target) => reaches(link, target));
    const place = backup ? "on-backup" : link.source && link.source === link.zone ? "local" : "crossing";
    const share = percent(link.amount / (amount(leaving[sources.indexOf(link.source)]) || 1));
    const size = !measured ? share : link.failing && !link.amount ? "connections fail" : `${share}, ${measure(link.amount)}`;
    const half = Math.max(link.amount * scale, THINNEST_BAND) / 2;
    const [from, to] = [starts.get(link), ends.get(link)];
    const [top, bottom] = [curve(0, from - half, WIDTH, to - half), curve(WIDTH, to + half, 0, from + half)];
    return svg("path", { class: `band ${link.failing ? "failing" : place}`, d: `M${top}L${bottom}Z` },
      svg("title", {}, `${zoneName(link.source)} to ${link.backend} in ${zoneName(link.zone)}: ${size}`));
  };
  const source = (name, index) => {
    const [all, kept] = [amount(leaving[index]), amount(leaving[index].filter((link) => name && link.zone === name))];
    const idle = leaving[index].some((link) => link.failing) ? "cannot connect" : "sends nothing";
    return box("", zoneName(name), all ? [measured && measure(all), `${percent(kept / all)} in zone`] : [idle]);
  };
  const target = ({ backend, zone, backup, ready, overloaded, failing, drained }, index) => {
    const trouble = failing ? "failing" : drained ? "drained" : overloaded ? "overloaded" : "";
    const load = measured && ready && amount(arriving[index]) / ready;
    return box(!ready ? "no-endpoints" : trouble || (backup ? "on-backup" : ""),
      joined([zoneName(zone), backup && backend]),
      [`${ready} ready`, load && `${measure(load)} each`, backup && "backup", trouble]);
  };
  const column = (boxes) => html("ul", {}, Array.from({ length: rows }, (_, index) => html("li", {}, boxes[index])));
  return html("div", { id: "drawing", role: "group", "aria-label": "Traffic from zone to zone" },
    html("small", {}, "From proxies in"), html("span", {}), html("small", {}, "To endpoints in"),
    column(sources.map(source)),
    html("div", {}, svg("svg", { viewBox: `0 0 ${WIDTH} ${rows * ROW}`, preserveAspectRatio: "none" }, links.map(band))),
    column(targets.map(target)));
}

const reaches = (link, target) => link.backend === target.backend && link.zone === target.zone;
const amount = (links) => sum(links.map((link) => link.amount));
const curve = (x1, y1, x2, y2) => `${x1} ${y1}C${WIDTH / 2} ${y1} ${WIDTH / 2} ${y2} ${x2} ${y2}`;

// Where each band meets its box: side by side, around the box's middle.
function stacked(bundles, scale) {
  const heights = new Map();
  bundles.forEach((links, index) => {
    let y = index * ROW + (ROW - amount(links) * scale) / 2;
    for (const link of links) {
      heights.set(link, y + (link.amount * scale) / 2);
      y += link.amount * scale;
    }
  });
  return heights;
}

const box = (state, name, facts) =>
  html("div", { class: `box ${state}` }, html("b", { class: "name" }, name), html("small", {}, joined(facts)));
