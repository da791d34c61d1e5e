-- One call. KEYS are the accounts, ARGV[1] is the time after which the node no longer listens, and
-- ARGV[2] is the order, as `order.rs` writes it. Times are microseconds, and waits nanoseconds.

local CHARGE, LEASE, OWE, REFUND, POSTPONE, UNBAN, RESET, LOWER, FORGIVE = 1, 2, 3, 4, 5, 6, 7, 8, 9
local CANCEL, COUNT = 10, 11

local time = redis.call('TIME')
local clock = time[1] * 1e6 + time[2]
if clock > tonumber(ARGV[1]) then
  return pack('<d', clock)
end

local order = ARGV[2]
local action, given_time, delay, at = unpack('<ddd', order)
local now = given_time > 0 and given_time or clock

local function read_line(key)
  local cost, enforced, max_wait, timeout, ban, by_answers, pause, age, ran, count, turns
  cost, enforced, max_wait, timeout, ban, by_answers, pause, age, ran, count, turns, at = unpack('<ddddddddddd', order, at)
  local line = {
    key = key, cost = cost, enforced = enforced == 1, max_wait = max_wait, timeout = timeout,
    ban = ban, by_answers = by_answers == 1, pause = pause, since = now - age, ran = ran,
    plans = {}, turns = {}, booked = -1,
  }
  for index = 1, count do
    line.plans[index], at = order:sub(at, at + PLAN_BYTES - 1), at + PLAN_BYTES
  end
  for index = 1, turns do
    local a, b, c, d
    a, b, c, d, at = unpack('<dddd', order, at)
    line.turns[line.plans[index]] = { { a, b }, { c, d } }
  end
  return line
end

local function open_account(line, stored)
  local readable, account = false, nil
  if stored then
    readable, account = pcall(decode, stored)
  end
  account = readable and account or new_account()
  -- A correction comes late, so its plans may be older than the stored ones.
  line.account = (action <= LEASE or #account == 0) and follow(account, line.plans, line.since) or account
  line.changed = line.account ~= account and stored
  line.before = line.account == account and stored or encode(line.account)
end

local function save(line)
  local account, idle_at = line.account, line.account.banned
  for _, meter in ipairs(account) do
    idle_at = max(idle_at, meter.rules.idle_at(meter))
  end
  for index = #account.aside, 1, -1 do
    local meter = account.aside[index]
    idle_at = max(idle_at, meter.rules.idle_at(meter))
    if line.booked >= 0 and meter.rules.idle_at(meter) <= now then
      table.remove(account.aside, index)
      line.changed = true
    end
  end
  -- A test's time stands still while the server's runs on.
  local spare = given_time > 0 and 3600e3 or 1000
  local life = string.format('%d', min(ceil(max(idle_at - now, 0) / 1000), 3.2e12) + spare)
  if line.changed then
    account.written = max(account.written, now)
    prune_ban_record(account, now)
    redis.call('SET', line.key, encode(account), 'PX', life)
  elseif redis.call('PTTL', line.key) == -1 then
    redis.call('PEXPIRE', line.key, life)
  end
end

-- Sets the line's wait for a request that runs no sooner than `after`, or nil if it refuses.
local function ask(line, after)
  local wait = account_wait(line.account, max(line.cost, 1), now, line.pause, after)
  local banned = line.account.banned > now
  local refuses = banned or (wait > after and wait > min(line.max_wait, line.timeout))
  line.ran_out = refuses and not banned and wait > line.max_wait and line.pause == 0
  line.wait = not refuses and wait or nil
end

-- The request's wait, or nil if it is refused.
local function decide(lines)
  local wait, checked = delay, 0
  for _, line in ipairs(lines) do
    ask(line, 0)
    if line.enforced then
      wait = wait and line.wait and max(wait, line.wait)
    end
  end
  -- A delayed request counts in the window in which it runs, and waiters may have filled that.
  while wait and checked < wait do
    checked = wait
    for _, line in ipairs(lines) do
      if wait and line.wait and line.account[1].rules == windowed then
        ask(line, wait)
        if line.enforced then
          wait = line.wait
        end
      end
    end
  end
  return wait
end

local function charge(lines)
  local wait = decide(lines)
  for _, line in ipairs(lines) do
    if wait and line.wait then
      local after = max(wait, line.wait)
      line.booked, line.ran = line.cost, now + floor(after / 1000)
      drop_postponed_ban(line.account)
      for index, meter in ipairs(line.account) do
        -- A request that costs nothing changes only a gap, by taking its place in it.
        if line.cost > 0 or (meter.gaps and #meter.gaps > 0) then
          local from, to = meter.rules.book(meter, line.cost, now, line.pause, after)
          local waits = from and after > 0 and line.cost > 0
          line.turns[index] = waits and pack('<dddd', from[1], from[2], to[1], to[2]) or nil
          line.changed = true
        end
      end
    elseif line.ran_out and line.ban > 0 then
      line.changed = ran_out(line.account, max(line.cost, 1), line.ban, line.by_answers, now) or line.changed
    end
  end
end

-- Grants up to `cost` units for `delay`. Half of what is left stays for the other nodes.
local function lease(line)
  local units, ends = line.cost, now + floor(delay / 1000)
  for _, meter in ipairs(line.account) do
    local room
    room, ends = meter.rules.room(meter, now, ends)
    units = min(units, floor(room / 2))
  end
  if units > 0 and line.account.banned <= now then
    for _, meter in ipairs(line.account) do
      meter.rules.lease(meter, units, now, ends)
    end
    line.booked, line.ran, line.changed = units, ends, true
  end
end

local function correct(line)
  line.changed = true
  if action == UNBAN then
    line.account.banned = 0
    drop_postponed_ban(line.account)
  elseif action == RESET then
    line.account = new_account()
  elseif action == COUNT then
    count_answer(line.account, line.cost, line.ban, now)
  elseif action == REFUND then
    drop_postponed_ban(line.account)
  elseif action == LOWER or action == CANCEL then
    review_ban(line.account, line.cost, line.ran)
  end
  for _, meter in ipairs(line.account) do
    if action == OWE then
      meter.rules.owe(meter, line.cost, now)
    elseif action == REFUND then
      meter.rules.refund(meter, line.cost, now, line.ran, line.turns[meter.plan])
    elseif action == LOWER then
      meter.rules.lower(meter, line.cost, now, line.ran, delay)
    elseif action == CANCEL then
      -- Waiters keep their times, so a shorter schedule would let newcomers start with them.
      if not (line.max_wait > 0 and meter.rules == paced and paced.has_waiters(meter, now)) then
        meter.rules.lower(meter, line.cost, now, line.ran, line.cost)
      end
    elseif action == FORGIVE then
      meter.rules.forgive(meter, line.cost, now, line.ran)
    elseif action == POSTPONE and meter.rules == windowed then
      windowed.refund(meter, line.cost, now, line.ran)
      windowed.book(meter, line.cost, now, 0, max(line.ran - now, 0) * 1000 + delay)
    end
  end
end

local lines = {}
for index, key in ipairs(KEYS) do
  local stored = redis.call('GET', key)
  -- Bytes from 32 on are text that no version writes, so such a value is replaced.
  local version = stored and stored:byte(1) or 32
  if version > VERSION and version < 32 and action ~= RESET then
    return redis.error_reply('FLOODWALL a key has format ' .. version .. ', which is newer than this node')
  end
  lines[index] = read_line(key)
  open_account(lines[index], version == VERSION and stored)
end

if action == CHARGE then
  charge(lines)
elseif action == LEASE then
  lease(lines[1])
else
  correct(lines[1])
end

local reply = { pack('<dd', clock, now) }
for _, line in ipairs(lines) do
  save(line)
  local head = pack('<ddddd', line.booked, line.ran, line.account.banned, #line.turns, #line.before)
  reply[#reply + 1] = head .. table.concat(line.turns) .. line.before
end
return table.concat(reply)
