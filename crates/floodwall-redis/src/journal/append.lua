-- ARGV[2] is the time after which the node no longer listens, ARGV[3] the capacity, and the rest are
-- records. It gives a '1' or a '0' for each, and how long the journal has had writes.
-- Each key is changed with one command for all of them.

if clock > tonumber(ARGV[2]) then
  return { '', 0 }
end

local writes, callers, lanes = {}, {}, {}
for index = 1, #ARGV - 3 do
  local write = parse(ARGV[index + 3])
  writes[index], callers[index], lanes[index] = write, write.caller, write.lane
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

for index, write in ipairs(writes) do
  local has, free = held[write.caller] or tonumber(stored_bytes[index]) or 0, capacity - bytes
  kept[index] = write.size <= free and has <= free and '1' or '0'
  if kept[index] == '1' then
    position, bytes, waiting = position + 1, bytes + write.size, waiting + 1
    held[write.caller], by_tier[write.tier] = has + write.size, (by_tier[write.tier] or 0) + 1
    local at = pack('>d', position)
    push(records, at, write.record)
    push(ids, whole(position), write.id)
    push(order, '0', write.lane .. WAITING .. at)
    if write.caller ~= write.key then
      push(order, '0', write.caller .. write.scheme .. WAITING .. at)
    end
    if not (stored_places[index] or is_lined_up[write.lane]) then
      local place = write.queue .. due .. write.lane
      is_lined_up[write.lane] = true
      push(ready, '0', place)
      push(places, write.lane, UNCLAIMED .. place)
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
for tier, count in pairs(by_tier) do
  add(TIERS, tier, count)
end
return { table.concat(kept), math.max(clock - (call('HGET', META, 'busy_since') or 0), 0) }
