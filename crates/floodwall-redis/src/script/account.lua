-- All that is stored for one key of one limit: a version byte, and then little-endian doubles.

local VERSION = 1
local PLAN_BYTES = 56

local function new_meter(plan)
  local kind, detail, period, capacity, micro, unit, unit_ticks = unpack('<ddddddd', plan)
  local meter = { plan = plan, kind = kind, detail = detail, period = period, capacity = capacity }
  if kind <= SMOOTH then
    meter.rules, meter.micro, meter.unit = paced, micro, { unit, unit_ticks }
    meter.tail, meter.warmth, meter.gaps = ZERO, 0, {}
  else
    meter.rules, meter.present, meter.origin, meter.steps = windowed, 0, 0, {}
  end
  return meter
end

local function decode(stored)
  local _, written, banned, count, at = unpack('<Bddd', stored)
  local account = { written = written, banned = banned }
  for index = 1, count do
    local meter, a, b, c, d, length = new_meter(stored:sub(at, at + PLAN_BYTES - 1))
    if meter.rules == paced then
      a, b, meter.warmth, length, at = unpack('<dddd', stored, at + PLAN_BYTES)
      meter.tail = { a, b }
      for gap = 1, length do
        a, b, c, d, at = unpack('<dddd', stored, at)
        meter.gaps[gap] = { { a, b }, { c, d } }
      end
    else
      meter.present, meter.origin, length, at = unpack('<ddd', stored, at + PLAN_BYTES)
      for step = 1, length do
        a, b, at = unpack('<dd', stored, at)
        meter.steps[step] = { a, b }
      end
    end
    account[index] = meter
  end
  return account
end

local function encode(account)
  local parts = { pack('<Bddd', VERSION, account.written, account.banned, #account) }
  for _, meter in ipairs(account) do
    parts[#parts + 1] = meter.plan
    if meter.rules == paced then
      parts[#parts + 1] = pack('<dddd', meter.tail[1], meter.tail[2], meter.warmth, #meter.gaps)
      for _, gap in ipairs(meter.gaps) do
        parts[#parts + 1] = pack('<dddd', gap[1][1], gap[1][2], gap[2][1], gap[2][2])
      end
    else
      parts[#parts + 1] = pack('<ddd', meter.present, meter.origin, #meter.steps)
      for _, step in ipairs(meter.steps) do
        parts[#parts + 1] = pack('<dd', step[1], step[2])
      end
    end
  end
  return table.concat(parts)
end

-- A meter for `plan` with the spending of the account's rate that is most like it.
local function successor(account, plan, now)
  local meter, old, least = new_meter(plan), nil, math.huge
  for _, other in ipairs(account) do
    local distance = math.abs(other.period - meter.period) + (other.plan == plan and 0 or 0.5)
    if distance < least then
      old, least = other, distance
    end
  end
  if not old then
    return meter
  elseif old.plan == plan then
    return decode(encode({ old, written = 0, banned = 0 }))[1]
  elseif old.rules == paced and meter.rules == paced then
    paced.inherit(meter, old, now)
  elseif old.kind == meter.kind and old.detail == meter.detail and old.period == meter.period then
    meter.present, meter.origin = old.present, old.origin
    for index, step in ipairs(old.steps) do
      meter.steps[index] = step
    end
  else
    meter.rules.owe(meter, min(old.rules.spent(old, now), meter.rules.most(meter)), now)
  end
  return meter
end

-- The account under `plans`, which came into force at `since`.
local function follow(account, plans, since)
  local same = #account == #plans
  for index, plan in ipairs(plans) do
    same = same and account[index].plan == plan
  end
  if same then
    return account
  end
  local new = { written = max(account.written, since), banned = account.banned }
  for index, plan in ipairs(plans) do
    new[index] = successor(account, plan, new.written)
  end
  return new
end

local function account_wait(account, cost, now, pause, after)
  local wait = max(after - pause, 0)
  repeat
    local checked = wait
    for _, meter in ipairs(account) do
      wait = meter.rules.wait(meter, cost, now, pause, wait)
    end
    -- Waiting for one window can lead into another that is full.
  until wait <= checked or account[1].rules == paced
  return wait + pause
end

