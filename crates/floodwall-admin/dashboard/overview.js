// The top of the page, and the policy at its foot.

import { chart } from "./chart.js";
import { button } from "./controls.js";
import { figures, h } from "./dom.js";
import { count, expiry, plural } from "./format.js";
import { points } from "./history.js";

const OUTCOMES = [
  ["good", "Admitted", "admitted"],
  ["warn", "Degraded", "degraded"],
  ["bad", "Refused", "refused"],
];

export function traffic(width) {
  const now = points.at(-1);
  return [
    figures(...OUTCOMES.map(([tone, label, name]) => [tone, label, count(now?.[name]), " /s"])),
    chart({
      label: "Requests a second that are admitted, degraded and refused, stacked",
      width,
      height: width < 500 ? 170 : 250,
      stacked: true,
      series: OUTCOMES.map(([tone, , name]) => ({ tone, read: (point) => point[name] })),
    }),
  ];
}

export function notices({ policy, overrides }) {
  return [
    policy?.last_error &&
      h(
        "div.banner.bad",
        { "data-key": "reload" },
        h("h2", "The new policy was refused, and the old one stays in force"),
        h("pre", policy.last_error),
      ),
    // It is there even when empty, or a first override would move the switches under the pointer.
    h(
      `div.banner.row.${overrides.length > 0 ? "manual" : "plain"}`,
      { "data-key": "overrides" },
      h("h2", overrides.length > 0 ? "Set by hand" : "Nothing is set by hand"),
      overrides.map(override),
      overrides.length > 1 && h("span.end", button("Clear all", "Clear all overrides", { action: "clear-all" })),
    ),
  ];
}

export function policySummary({ file, loaded_at, reloads }) {
  const loaded = `loaded ${new Date(loaded_at).toLocaleString()}`;
  const facts = [file, loaded, reloads > 0 && plural(reloads, "reload")].filter(Boolean);
  return [h("span.name", "Policy "), h("span.muted", facts.join(" · "))];
}

function override(one) {
  return h(
    "span.row",
    { "data-key": JSON.stringify(one.clear) },
    h("span.name", one.description),
    h("span.muted", expiry(one)),
    button("Clear", `Clear: ${one.description}`, one.clear),
  );
}
