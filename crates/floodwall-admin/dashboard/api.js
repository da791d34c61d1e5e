// Talks to the server, with the token if there is one.

const TIMEOUT = 4000;
const STORED_AS = `floodwall-token ${location.pathname}`;

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const session = {
  canControl: false,

  get token() {
    return sessionStorage.getItem(STORED_AS);
  },

  set token(token) {
    // A header cannot carry other characters, and no true token has them.
    if (token) sessionStorage.setItem(STORED_AS, token.trim().replace(/[^!-~]/g, "?"));
    else sessionStorage.removeItem(STORED_AS);
  },
};

/** Takes the token from an address that ends in `#token=…`, which no server or log ever sees. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const written = location.hash.slice(1).replaceAll("+", "%2B");
  session.token = new URLSearchParams(written).get("token");
  history.replaceState(null, "", location.pathname + location.search);
}

/** Gets `api/PATH`, or posts `body` to it. */
export async function call(path, body) {
  const headers = new Headers(body && { "content-type": "application/json" });
  if (session.token) headers.set("authorization", `Bearer ${session.token}`);
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT),
  });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Refusal(response.status, problem.detail ?? `the server answered ${response.status}`);
  }
  session.canControl = response.headers.get("floodwall-role") === "operator";
  return response.json();
}
