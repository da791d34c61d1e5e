// Turns the server's running totals into rates, and remembers what the charts show.

const KEPT_SECONDS = 900;
const LONGEST_STEP = 5;
const SMOOTHED_OVER = 3;

const recent = [];
export const points = [];

const secondsOf = (status) => Date.parse(status.taken_at) / 1000;

export function record(status) {
  const at = secondsOf(status);
  const last = recent.at(-1);
  const step = last ? at - secondsOf(last) : Infinity;
  // Too short a step, as just after a control, would give a noisy rate.
  if (step >= 0 && step < 0.4) return;
  if (step < 0) points.length = 0;
  const hasRestarted = last && Object.keys(last.traffic).some((name) => status.traffic[name] < last.traffic[name]);
  if (step < 0 || step > LONGEST_STEP || hasRestarted) {
    recent.length = 0;
  } else {
    const rate = (name) => (status.traffic[name] - last.traffic[name]) / step;
    points.push({
      at,
      follows: recent.length > 1,
      admitted: rate("admitted"),
      degraded: rate("degraded"),
      refused: rate("refused"),
      admissions: new Map(status.admissions.map(({ ranks, ...one }) => [one.name, one])),
    });
  }
  recent.push(status);
  if (recent.length > SMOOTHED_OVER) recent.shift();
  while (points[0]?.at < at - KEPT_SECONDS) points.shift();
}

/** How fast the total that `read` takes from a status has grown of late, or `null` if not known. */
export function perSecond(read) {
  if (recent.length < 2) return null;
  const [first, last] = [recent[0], recent.at(-1)];
  const growth = read(last) - read(first);
  return growth >= 0 ? growth / (secondsOf(last) - secondsOf(first)) : null;
}

const indexes = new WeakMap();

/** The item of `list` with this name. A policy can have thousands, so lists are indexed. */
export function named(list = [], name) {
  if (!indexes.has(list)) indexes.set(list, new Map(list.map((item) => [item.name, item])));
  return indexes.get(list).get(name);
}
