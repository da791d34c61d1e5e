// The admission limit against work in flight and latency, and the queue by rank.

import { chart } from "./chart.js";
import { badge, figures, h } from "./dom.js";
import { count, percent } from "./format.js";
import { named, perSecond } from "./history.js";

const PANEL_GAP = 32;
const CHART_HEIGHT = 175;

const milliseconds = (seconds) => (typeof seconds === "number" ? seconds * 1000 : null);

export function admissions(status, cardWidth) {
  const width = matchMedia("(max-width: 720px)").matches ? cardWidth : (cardWidth - 2 * PANEL_GAP) / 3;
  return status.admissions.map((one) => [
    heading(one),
    h("div.panels", work(one, width), latency(one, width), h("div", ranks(one))),
  ]);
}

function heading({ name, mode, adaptive, strained, pressures, routes, would_have_refused }) {
  const held = routes.filter((one) => one.held).map((one) => one.route);
  return h(
    "div.heading",
    h("h2", name === "policy" ? "Admission" : `Admission: ${name}`),
    h("span.muted", adaptive ? "adaptive limit" : "fixed limit"),
    mode === "observe" && badge("plain", `observing: would have refused ${count(would_have_refused)}`),
    mode === "off" && badge("plain", "off"),
    held.length < routes.length && h("span.muted", `holding only ${held.slice(0, 5).join(", ")}${held.length > 5 ? ", …" : ""}`),
    strained && badge("warn", "short of slots"),
    pressures.map(({ name, used, threshold }) => badge(used > threshold ? "bad" : "plain", `${name} ${percent(used)}`)),
  );
}

function work(one, width) {
  return panel(one, width, "The limit, and requests in flight", "", [
    { tone: "ink", style: "dashed", label: "Limit", value: (then) => then.limit },
    { tone: "good", label: "In flight", value: (then) => then.in_flight },
    { tone: "warn", style: "line", label: "Queued", value: (then) => then.queued },
  ]);
}

function latency(one, width) {
  return panel(one, width, "Latency in milliseconds, and its baseline", " ms", [
    { tone: "good", style: "line", label: "Latency", value: (then) => milliseconds(then.latency_seconds) },
    { tone: "ink", style: "dashed", label: "Baseline", value: (then) => milliseconds(then.baseline_seconds) },
  ]);
}

function panel(one, width, label, unit, lines) {
  const series = lines.map((line) => ({
    ...line,
    read: ({ admissions }) => (admissions.has(one.name) ? line.value(admissions.get(one.name)) : null),
  }));
  return h(
    "div",
    figures(...lines.map(({ tone, label, value }) => [tone, label, count(value(one)), unit])),
    chart({ label, width, height: CHART_HEIGHT, series }),
  );
}

function ranks({ name, ranks }) {
  const row = ({ rank, in_flight, queued }) => {
    const find = (status) => named(status.admissions, name)?.ranks.find((one) => one.rank === rank);
    const [admitted, refused] = ["admitted", "refused"].map((field) => perSecond((status) => find(status)?.[field] ?? 0));
    return h(
      "tr",
      h("td.name", rank),
      [in_flight, queued, admitted].map((value) => h("td", count(value))),
      h(refused > 0 ? "td.toned.bad" : "td", count(refused)),
    );
  };
  const columns = ["Rank", "In flight", "Queued", "Admitted/s", "Refused/s"];
  return [
    h("table", h("thead", h("tr", columns.map((text) => h("th", { scope: "col" }, text)))), h("tbody", ranks.map(row))),
    h("p.muted", "A rank is a tier's level, then a class's priority."),
  ];
}
