// Asks for the status every second, and shows it.

import { admissions } from "./admission.js";
import { call, session, takeTokenFromAddress } from "./api.js";
import { circuits } from "./circuits.js";
import { listen } from "./controls.js";
import { byId, patch } from "./dom.js";
import { time } from "./format.js";
import { record } from "./history.js";
import { limits } from "./limits.js";
import { notices, policySummary, traffic } from "./overview.js";
import { storage } from "./storage.js";
import { restoreTheme } from "./theme.js";
import { tiers } from "./tiers.js";

const INTERVAL = 1000;
const CARD_PADDING = 34;

const main = document.querySelector("main");
let latest = null;
let timer;
let turn = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const answer = await ask().catch((error) => ({ error }));
  // A control has asked again meanwhile, so this answer may be from before it.
  if (mine !== turn) return;
  if (answer.error?.status === 401) return askForToken();
  timer = setTimeout(refresh, INTERVAL);
  if (answer.error) return showLost(answer.error);
  latest = answer;
  record(answer.status);
  showState("live", "good", "Live");
  render();
}

async function ask() {
  const status = await call(byId("policy").open ? "status" : "status?brief");
  const hasSetAside = status.degrade?.journal?.set_aside > 0;
  // A journal that cannot be read is no reason to show nothing else.
  const listed = hasSetAside && (await call("set-aside").catch(() => null));
  return { status, setAside: listed?.writes ?? [], at: Date.now() };
}

function render() {
  if (!latest) return;
  const { status, setAside } = latest;
  byId("viewer").hidden = session.canControl;
  byId("lasting-setting").hidden = !session.canControl;
  patch(byId("notices"), notices(status));
  patch(byId("tiers"), tiers(status));
  patch(byId("traffic"), traffic(byId("traffic").clientWidth));
  patch(byId("admission"), admissions(status, main.clientWidth - CARD_PADDING));
  patch(byId("limits"), limits(status));
  patch(byId("circuits"), circuits(status));
  patch(byId("storage"), storage(status, setAside));
  byId("policy").hidden = !status.policy;
  if (status.policy) patch(byId("policy-summary"), policySummary(status.policy));
  if (status.policy?.settings) patch(byId("policy-settings"), JSON.stringify(status.policy.settings, null, 2));
}

function showState(state, tone, text) {
  byId("connection").className = `badge ${tone}`;
  patch(byId("connection"), text);
  byId("sign-in").hidden = state !== "signed-out";
  byId("lost").hidden = state !== "lost";
  main.hidden = !latest;
  main.classList.toggle("stale", state === "lost");
  document.title = state === "lost" ? "Server lost · floodwall" : "floodwall";
}

function showLost(error) {
  const why = error.status ? ` (${error.message})` : "";
  const age = latest ? ` What you see is from ${time(latest.at)}.` : "";
  patch(byId("lost"), `The server is lost${why}.${age} Trying again every second.`);
  showState("lost", "bad", "Server lost");
}

function askForToken() {
  byId("sign-in-error").textContent = session.token ? "That token is wrong." : "";
  session.token = latest = null;
  byId("limit-dialog").close();
  byId("viewer").hidden = byId("lasting-setting").hidden = true;
  showState("signed-out", "plain", "Signed out");
  byId("token").focus();
}

function start() {
  takeTokenFromAddress();
  refresh();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  session.token = byId("token").value;
  byId("token").value = "";
  refresh();
});
byId("policy").addEventListener("toggle", refresh);
byId("span").addEventListener("change", render);
addEventListener("resize", render);
addEventListener("hashchange", start);
restoreTheme();
listen(refresh);
start();
