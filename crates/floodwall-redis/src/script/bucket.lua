-- The usual order, decided without the general rules: a charge that plain token buckets let pass at
-- once. It does what those rules would, and leaves every other case to them.

-- One line of an answer: the units booked, when the request runs, the ends of the ban and the pause,
-- the key's life, whether it is new, and the sizes of the turns and of the old value, which follow.
local ANSWER = '<dddddddd'
-- A line of an order with one plan, and a stored value with one meter and no gaps.
local BUCKET_LINE, BUCKET_VALUE = 152, 121

-- The milliseconds for which a key is kept, if it has nothing to remember after `busy` microseconds.
local function life_of(busy, given_time)
  -- A test's time stands still while the server's runs on.
  return min(ceil(max(busy, 0) / 1000), 3.2e12) + (given_time > 0 and 3600e3 or 1000)
end

-- Gives the key's new value, its life and its line of the answer, unless the case is not so simple.
local function pay_bucket(key, order, at, now, given_time)
  local cost, pause, plans, may_create = unpack('<dddd', order, at)
  local plan = order:sub(at + 96, at + BUCKET_LINE - 1)
  local kind, _, _, capacity, micro, unit, unit_ticks = unpack('<ddddddd', plan)
  -- Below 2^52, `%` and `/` are exact.
  if kind ~= 1 or plans ~= 1 or pause > 0 or cost < 1 or cost > capacity
    or (capacity + 1) * (unit + micro) >= 2 ^ 52 then
    return
  end

  local stored = redis.pcall('GET', key)
  local written, banned, tail, ticks, warmth = now, 0, now, 0, 0
  if stored then
    if type(stored) ~= 'string' or #stored ~= BUCKET_VALUE then
      return
    end
    local version, meters, old_plan
    version, written, banned, meters, old_plan, tail, ticks, warmth = unpack('<Bdddc56ddd', stored)
    if version ~= 1 or meters ~= 1 or old_plan ~= plan or banned > now then
      return
    elseif tail < now then
      tail, ticks = now, 0
    end
  elseif may_create == 0 then
    return
  end

  local spent, size = ticks + cost * unit_ticks, capacity * unit_ticks
  local size_ticks = size % micro
  ticks = spent % micro
  tail = tail + cost * unit + (spent - ticks) / micro
  local full = now + capacity * unit + (size - size_ticks) / micro
  if tail > full or (tail == full and ticks > size_ticks) then
    return
  end
  local life = life_of(tail + 1 - now, given_time)
  return pack('<Bdddc56ddddd', 1, written > now and written or now, banned, 1, plan, tail, ticks, warmth, 0, 0), life,
    pack('<ddddddddc0', cost, now, banned, 0, life, stored and 0 or 1, 0, stored and BUCKET_VALUE or 0, stored or '')
end

local new_values, new_lives = {}, {}

-- Charges the `count` keys after KEYS[skipped] and gives the answer, or else does nothing.
local function pay_buckets(order, skipped, count, given_time)
  if #order ~= 32 + count * BUCKET_LINE then
    return
  end
  local now = given_time > 0 and given_time or clock
  local answer = pack('<d', now)
  for index = 1, count do
    local value, life, line = pay_bucket(KEYS[skipped + index], order, 33 + (index - 1) * BUCKET_LINE, now, given_time)
    if not value then
      return
    end
    new_values[index], new_lives[index], answer = value, life, answer .. line
  end
  for index = 1, count do
    redis.call('SET', KEYS[skipped + index], new_values[index], 'PX', string.format('%d', new_lives[index]))
  end
  return answer
end

