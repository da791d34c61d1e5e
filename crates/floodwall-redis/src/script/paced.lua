-- The buckets and the smooth limiter, which lay requests end to end on a schedule.
--
-- `tail` is where the schedule ends, `gaps` are the turns that waiters gave up, and `warmth` is the
-- ticks taken from a warm-up's store, which holds `detail` ticks.

local paced = {}

-- How far ahead of the present the schedule may be when a request of this cost passes.
local function tolerance(meter, cost)
  if meter.kind == TOKEN_BUCKET then
    return price(meter, max(meter.capacity - cost, 0))
  end
  return meter.kind == SMOOTH and meter.detail == 0 and { 1e6, 0 } or ZERO
end

local function size(meter)
  return plus(meter, tolerance(meter, 1), meter.unit)
end

local function warmth_at(meter, now)
  local idle = meter.warmth > 0 and to_ticks(meter, minus(meter, now, meter.tail)) or 0
  return idle == 0 and meter.warmth or max(min(meter.warmth, meter.detail) - idle, 0)
end

local function turn_length(meter, warmth, cost)
  local length, store = price(meter, cost), meter.detail
  if store == 0 then
    return length
  end
  local cold = max(floor(store / 2) - warmth, 0)
  local rest = max(cold - to_ticks(meter, length), 0)
  local surcharge = floor(2 * (cold * cold) / store) - floor(2 * (rest * rest) / store)
  return plus(meter, length, from_ticks(meter, surcharge))
end

local function next_turn(meter, cost, now)
  local length = turn_length(meter, warmth_at(meter, now), cost)
  for _, gap in ipairs(meter.gaps) do
    local from = later(gap[1], plus(meter, now, tolerance(meter, cost)))
    local to = plus(meter, from, length)
    if not before(gap[2], to) then
      return from, to
    end
  end
  local from = later(meter.tail, now)
  return from, plus(meter, from, length)
end

local function after_pause(meter, now, pause)
  return { now + floor(pause / 1000), pause % 1000 * (meter.micro / 1000) }
end

local function give_up(meter, from, to)
  local gaps, place = {}, 1
  for _, gap in ipairs(meter.gaps) do
    if before(gap[2], from) then
      gaps[#gaps + 1], place = gap, place + 1
    elseif before(to, gap[1]) then
      gaps[#gaps + 1] = gap
    else
      from, to = earlier(from, gap[1]), later(to, gap[2])
    end
  end
  if before(to, meter.tail) then
    table.insert(gaps, place, { from, to })
  else
    meter.tail = earlier(meter.tail, from)
  end
  meter.gaps = gaps
end

local function shorten(meter, length)
  local gaps = meter.gaps
  while #gaps > 0 and not before(length, minus(meter, meter.tail, gaps[#gaps][2])) do
    local gap = table.remove(gaps)
    length, meter.tail = minus(meter, length, minus(meter, meter.tail, gap[2])), gap[1]
  end
  meter.tail = minus(meter, meter.tail, length)
end

function paced.wait(meter, cost, now, pause, after)
  now = after_pause(meter, now, pause)
  local wait = minus(meter, minus(meter, (next_turn(meter, cost, now)), now), tolerance(meter, cost))
  return max(wait[1] * 1000 + ceil(wait[2] / (meter.micro / 1000)), after)
end

function paced.book(meter, cost, now, pause)
  now = after_pause(meter, now, pause)
  local from, to = next_turn(meter, cost, now)
  if meter.detail > 0 then
    meter.warmth = warmth_at(meter, now) + to_ticks(meter, price(meter, cost))
  end
  meter.tail = later(meter.tail, to)
  local gaps = {}
  for _, gap in ipairs(meter.gaps) do
    local taken = not before(from, gap[1]) and before(from, gap[2])
    for _, part in ipairs(taken and { { gap[1], from }, { to, gap[2] } } or { gap }) do
      if before(later(part[1], now), part[2]) then
        gaps[#gaps + 1] = part
      end
    end
  end
  meter.gaps = gaps
  return from, to
end

function paced.owe(meter, cost, now)
  paced.book(meter, cost, now, 0)
end

function paced.has_waiters(meter, now)
  return before(size(meter), minus(meter, meter.tail, { now, 0 }))
end

-- `turn` is the one that the request had, if it was waiting.
function paced.refund(meter, cost, now, _, turn)
  meter.warmth = max(meter.warmth - to_ticks(meter, price(meter, cost)), 0)
  if not turn then
    shorten(meter, turn_length(meter, meter.warmth, cost))
  elseif paced.has_waiters(meter, now) then
    give_up(meter, turn[1], turn[2])
  else
    shorten(meter, minus(meter, turn[2], turn[1]))
  end
end

-- A bucket that has had time to refill gives nothing, or holding requests open would save up quota.
function paced.lower(meter, cost, now, ran, charged)
  if now - ran <= price(meter, max(meter.capacity, charged))[1] then
    paced.refund(meter, cost, now)
  end
end

function paced.forgive(meter, cost, now)
  paced.refund(meter, cost, now)
end

function paced.spent(meter, now)
  return ceil(to_ticks(meter, minus(meter, meter.tail, { now, 0 })) / to_ticks(meter, meter.unit))
end

function paced.most(meter)
  return floor(to_ticks(meter, size(meter)) / to_ticks(meter, meter.unit))
end

function paced.idle_at(meter)
  return meter.tail[1] + 1 + ceil(min(meter.warmth, meter.detail) / meter.micro)
end

-- Takes over what `old` has spent, up to the new size. Waiters and debts beyond it stay whole.
function paced.inherit(meter, old, now)
  local function converted(time)
    local ticks, unit = to_ticks(old, time), to_ticks(old, old.unit)
    local rest = fmod(ticks, unit)
    local part = from_ticks(meter, ceil(rest * to_ticks(meter, meter.unit) / unit))
    return plus(meter, price(meter, floor((ticks - rest) / unit + 0.5)), part)
  end
  now = { now, 0 }
  local debt = minus(old, old.tail, now)
  local spent = earlier(converted(earlier(debt, size(old))), size(meter))
  meter.tail = plus(meter, plus(meter, now, spent), converted(minus(old, debt, size(old))))
  meter.warmth = ceil(min(warmth_at(old, now), old.detail) * meter.detail / max(old.detail, 1))
end

-- A batch may be spent at any time until `ends`, so it is charged as if spent then. Otherwise the
-- bucket would refill beside it, and the two together pass the burst.
function paced.room(meter, now, ends)
  local ahead = minus(meter, later(meter.tail, { ends, 0 }), { now, 0 })
  return floor(to_ticks(meter, minus(meter, size(meter), ahead)) / to_ticks(meter, meter.unit)), ends
end

function paced.lease(meter, units, _, ends)
  meter.tail = plus(meter, later(meter.tail, { ends, 0 }), price(meter, units))
end

