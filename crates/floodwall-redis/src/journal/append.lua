-- ARGV[2] is the time after which the node no longer listens, ARGV[3] the capacity, and the rest are
-- records. It gives a '1' or a '0' for each, and how long the journal has had writes.
-- Each key is changed with one command for all of them.

if clock > tonumber(ARGV[2]) then
  return { '', 0 }
end

local count, sub = #ARGV - 3, string.sub
local callers, lanes = {}, {}
for index = 1, count do
  lanes[index], callers[index] = sub(ARGV[index + 3], 1, 16), sub(ARGV[index + 3], 17, 24)
end
local stored_bytes, stored_places = call('HMGET', CALLERS, unpack(callers)), call('HMGET', LANES, unpack(lanes))
local meta = call('HMGET', META, 'position', 'bytes', 'waiting')
local position, bytes, waiting = tonumber(meta[1]) or 0, tonumber(meta[2]) or 0, tonumber(meta[3]) or 0
local capacity, due = tonumber(ARGV[3]), pack('>d', now)

local kept, held, is_lined_up, by_tier = {}, {}, {}, {}
local records, ids, order, ready, places, totals = {}, {}, {}, {}, {}, {}
local function push(list, a, b)
  local length = #list
  list[length + 1], list[length + 2] = a, b
end

-- This loop sets the journal's speed, so it makes no table for a write.
for index = 1, count do
  local record, lane, caller = ARGV[index + 3], lanes[index], callers[index]
  local size, _, tier, id = struct.unpack('>ddI4c0I4c0', record, 25)
  local has, free = held[caller] or tonumber(stored_bytes[index]) or 0, capacity - bytes
  kept[index] = size <= free and has <= free and '1' or '0'
  if kept[index] == '1' then
    position, bytes, waiting = position + 1, bytes + size, waiting + 1
    held[caller], by_tier[tier] = has + size, (by_tier[tier] or 0) + 1
    local at = pack('>d', position)
    push(records, at, record)
    push(ids, whole(position), id)
    push(order, '0', lane .. WAITING .. at)
    if caller ~= sub(lane, 1, 8) then
      push(order, '0', caller .. sub(lane, 9) .. WAITING .. at)
    end
    if not (stored_places[index] or is_lined_up[lane]) then
      local place = sub(record, 41, 44 + #tier) .. due .. lane
      is_lined_up[lane] = true
      push(ready, '0', place)
      push(places, lane, UNCLAIMED .. place)
    end
  end
end
if #records == 0 then
  return { '', 0 }
end

-- A full server refuses a script's first write or none. That is no reason to think it down.
local result = redis.pcall('HSET', META, 'position', whole(position), 'bytes', whole(bytes), 'waiting', whole(waiting))
if type(result) == 'table' then
  return result.err:find('OOM') and { '', 0 } or error(result)
end
note_if_idle()
call('HSET', WRITES, unpack(records))
call('ZADD', IDS, unpack(ids))
call('ZADD', ORDER, unpack(order))
if #ready > 0 then
  call('ZADD', READY, unpack(ready))
  call('HSET', LANES, unpack(places))
end
for caller, total in pairs(held) do
  push(totals, caller, whole(total))
end
call('HSET', CALLERS, unpack(totals))
for tier, added in pairs(by_tier) do
  add(TIERS, tier, added)
  call('HSET', META, 'attended:' .. tier, whole(now))
end
return { table.concat(kept), math.max(clock - (call('HGET', META, 'busy_since') or 0), 0) }
