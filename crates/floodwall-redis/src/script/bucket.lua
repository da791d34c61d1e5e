-- The usual order, decided without the general rules: a charge that plain token buckets let pass at
-- once. It does what those rules would, and leaves every other case to them.

-- One line of an answer: the units booked, when the request runs, the ends of the ban and the pause,
-- the key's life, whether it is new, and the sizes of the turns and of the old value, which follow.
local ANSWER = '<dddddddd'
-- A line of an order with one plan, and a stored value with one meter and no gaps.
local BUCKET_LINE, BUCKET_VALUE = 152, 121
local keys, call_redis, pcall_redis = KEYS, redis.call, redis.pcall

-- The milliseconds for which a key is kept, if it has nothing to remember after `busy` microseconds.
local function life_of(busy, given_time)
  -- A test's time stands still while the server's runs on.
  return min(ceil(max(busy, 0) / 1000), 3.2e12) + (given_time > 0 and 3600e3 or 1000)
end

-- Charges a bucket whose schedule ends at `tail` and `ticks`. Gives its new value and life, unless the
-- request would have to wait.
local function pay(bucket, tail, ticks, written, banned, warmth)
  local micro, now = bucket.micro, bucket.now
  local spent = ticks + bucket.price_ticks
  ticks = spent % micro
  tail = tail + bucket.price + (spent - ticks) / micro
  if tail < bucket.full or (tail == bucket.full and ticks <= bucket.full_ticks) then
    return pack('<Bdddc56ddddd', 1, written, banned, 1, bucket.plan, tail, ticks, warmth, 0, 0),
      life_of(tail + 1 - now, bucket.given_time)
  end
end

-- The lines of an order, if it is such a charge.
local function read_buckets(order)
  local action, given_time, delay, count = unpack('<dddd', order)
  if action ~= 1 or delay ~= 0 or #order ~= 32 + count * BUCKET_LINE then
    return nil, count
  end
  local buckets, now = {}, given_time > 0 and given_time or clock
  for at = 33, #order, BUCKET_LINE do
    local cost, pause, plans, may_create = unpack('<dddd', order, at)
    local kind, _, _, capacity, micro, unit, unit_ticks = unpack('<ddddddd', order, at + 96)
    -- Below 2^52, `%` and `/` are exact.
    if kind ~= 1 or plans ~= 1 or pause > 0 or cost < 1 or cost > capacity
      or (capacity + 1) * (unit + micro) >= 2 ^ 52 then
      return nil, count
    end
    local size = capacity * unit_ticks
    local bucket = {
      plan = order:sub(at + 96, at + BUCKET_LINE - 1), may_create = may_create == 1, micro = micro,
      now = now, given_time = given_time, cost = cost, price = cost * unit, price_ticks = cost * unit_ticks,
      full = now + capacity * unit + (size - size % micro) / micro, full_ticks = size % micro,
      head = at == 33 and pack('<d', now) or '',
    }
    -- Most keys have their whole burst, and all of those end up alike.
    local value, life = pay(bucket, now, 0, now, 0, 0)
    bucket.first_value, bucket.first_life = value, string.format('%d', life)
    bucket.new_answer = bucket.head .. pack(ANSWER, cost, now, 0, 0, life, 1, 0, 0)
    bucket.idle_answer = bucket.head .. pack(ANSWER, cost, now, 0, 0, life, 0, 0, 0)
    buckets[#buckets + 1] = bucket
  end
  return buckets, count
end

-- Gives the key's new value, its life and its part of the answer, unless the case is not so simple.
local function charge_bucket(bucket, key)
  local stored, now = pcall_redis('GET', key), bucket.now
  if not stored then
    return bucket.may_create and bucket.first_value, bucket.first_life, bucket.new_answer
  elseif #stored ~= BUCKET_VALUE then
    return
  end
  local version, written, banned, meters, plan, tail, ticks, warmth = unpack('<Bdddc56ddd', stored)
  if version ~= 1 or meters ~= 1 or plan ~= bucket.plan or banned > now then
    return
  elseif tail < now then
    if written <= now and banned == 0 and warmth == 0 then
      return bucket.first_value, bucket.first_life, bucket.idle_answer
    end
    tail, ticks = now, 0
  end
  local value, life = pay(bucket, tail, ticks, written > now and written or now, banned, warmth)
  return value, value and string.format('%d', life),
    value and pack('<c0ddddddddc0', bucket.head, bucket.cost, now, banned, 0, life, 0, 0, BUCKET_VALUE, stored)
end

local new_values, new_lives = {}, {}

-- Charges the keys after KEYS[skipped] and gives the answer, or else does nothing.
local function charge_buckets(buckets, skipped)
  local answer
  for index = 1, #buckets do
    local value, life, part = charge_bucket(buckets[index], keys[skipped + index])
    if not value then
      return
    end
    new_values[index], new_lives[index], answer = value, life, answer and answer .. part or part
  end
  for index = 1, #buckets do
    call_redis('SET', keys[skipped + index], new_values[index], 'PX', new_lives[index])
  end
  return answer
end

