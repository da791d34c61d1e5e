// Follows the system's theme, unless the reader has chosen one.

import { byId } from "./dom.js";

const STORED_AS = "floodwall-theme";

export function restoreTheme() {
  const choice = byId("theme");
  const apply = () => (document.documentElement.dataset.theme = choice.value);
  choice.value = localStorage.getItem(STORED_AS) ?? "";
  apply();
  choice.addEventListener("change", () => localStorage.setItem(STORED_AS, apply()));
}
