// The buttons, switches and dialog that change things. A button carries its control as JSON.

import { call, session } from "./api.js";
import { byId, h } from "./dom.js";
import { expiry } from "./format.js";

const OVERRIDES = new Set(["set-level", "set-read-only", "force-circuit", "set-limit"]);

let onDone;
let toastTimer;
let editing;

/** A button that sends `control`, unless the reader may only look. `label` says it in full. */
export function button(text, label, control) {
  const attributes = { "aria-label": label, "data-key": text, "data-control": JSON.stringify(control) };
  return session.canControl && h("button", attributes, text);
}

export function toggle(tone, label, on, control) {
  const attributes = {
    role: "switch",
    "aria-label": label,
    "aria-checked": String(on),
    "data-control": JSON.stringify({ ...control, on: !on }),
    disabled: !session.canControl && "",
  };
  return h(`button.switch.end.${tone}`, attributes, on ? "On" : "Off");
}

export function editButton({ name, key, manual_mode, manual_rate, rate }) {
  const limit = JSON.stringify({ name, key, manual_mode, manual_rate, rate: rate?.configured });
  return session.canControl && h("button", { "aria-label": `Adjust ${name}`, "data-limit": limit }, "Adjust");
}

export const manualBadge = (manual) => manual && h("span.badge.manual", { title: expiry(manual) }, "manual");

/** Makes the controls work. `done` is called after each that has changed something. */
export function listen(done) {
  onDone = done;
  document.addEventListener("click", ({ target }) => {
    const { control, limit } = target.closest("button")?.dataset ?? {};
    if (control) send(JSON.parse(control)).catch((error) => toast(failure(error), "bad"));
    if (limit) edit(JSON.parse(limit));
  });
  byId("limit-cancel").addEventListener("click", () => byId("limit-dialog").close());
  onSubmit("limit-form", () => {
    const [mode, rate] = [byId("limit-mode").value || null, byId("limit-rate").value.trim() || null];
    return mode || rate ? { action: "set-limit", mode, rate } : { action: "clear-limit" };
  });
  onSubmit("key-form", ({ submitter }) => {
    const text = byId("key-text").value;
    return { action: submitter.value, key: text ? { text } : null };
  });
}

async function send(control) {
  if (OVERRIDES.has(control.action)) control.for = byId("lasting").value || null;
  const { done } = await call("control", control);
  toast(done, "good");
  onDone();
}

function edit(limit) {
  editing = limit.name;
  const lasting = byId("lasting");
  const term = `An override lasts ${lasting.selectedOptions[0].text}.`;
  byId("limit-title").textContent = `Adjust ${limit.name}`;
  byId("limit-mode").value = limit.manual_mode ?? "";
  byId("limit-rate").value = limit.manual_rate ?? "";
  byId("limit-hint").textContent = `The rate is ${limit.rate ?? "unlimited"} now. Write 100/s, 30% or unlimited. ${term}`;
  byId("limit-error").textContent = "";
  byId("key-form").hidden = !limit.rate;
  byId("key-text").value = "";
  byId("key-text").required = limit.key.length > 0;
  byId("key-text").placeholder = limit.key.join(" / ");
  byId("limit-dialog").showModal();
}

function onSubmit(form, control) {
  byId(form).addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      await send({ ...control(event), limit: editing });
      byId("limit-dialog").close();
    } catch (error) {
      byId("limit-error").textContent = failure(error);
    }
  });
}

const failure = (error) =>
  error.status ? `Not done: ${error.message}` : "The server did not answer, so this may not have been done";

function toast(text, tone) {
  const element = byId("toast");
  element.className = tone;
  element.textContent = text[0].toUpperCase() + text.slice(1);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), tone === "bad" ? 10_000 : 4000);
}
