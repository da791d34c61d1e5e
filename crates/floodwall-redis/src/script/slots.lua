-- Fleet slots. Each order in ARGV says what one node holds and wants of one key in KEYS, and its
-- answer is how many more the node gets. A node states its whole count, so a lost reply or lost data
-- is put right by its next order.
--
-- A value is the version as one byte, and then four little-endian doubles for each node: its id, the
-- slots that it holds, when those lapse, and since when it has had a request waiting, or 0.

local VERSION = 1

local function claim(key, order)
  local node, held, wanted, may_wait, waited, slots, life = unpack('<ddddddd', order)
  local stored = redis.pcall('GET', key)
  if type(stored) == 'table' then
    return { ok = stored.err }
  end
  local version = stored and stored:byte(1) or 32
  if version > VERSION and version < 32 then
    return { ok = 'a key has format ' .. version .. ', which is newer than this node' }
  end

  local since, free, kept, lapses = clock - waited, slots - held, {}, 0
  for at = 2, version == VERSION and #stored - 31 or 0, 32 do
    local other, holds, ends, waits_since = unpack('<dddd', stored, at)
    if other ~= node and ends > clock then
      -- A slot is kept for each node that has waited longer, or a busy node would never let go.
      free = free - holds - (waits_since > 0 and waits_since < since and 1 or 0)
      kept[#kept + 1], lapses = stored:sub(at, at + 31), max(lapses, ends)
    end
  end
  local granted = max(min(wanted, free), 0)
  local waits = may_wait > granted
  if held + granted > 0 or waits then
    kept[#kept + 1] = pack('<dddd', node, held + granted, clock + life, waits and since or 0)
    lapses = max(lapses, clock + life)
  end
  local value = pack('<B', VERSION) .. table.concat(kept)
  if value ~= stored and (stored or #kept > 0) then
    redis.call('SET', key, value, 'PX', string.format('%d', max(ceil((lapses - clock) / 1000), 1)))
  end
  return pack('<d', granted)
end

local reply, order = { clock }
for index, key in ipairs(KEYS) do
  -- An empty order is the same as the one before.
  order = ARGV[index + 1] ~= '' and ARGV[index + 1] or order
  reply[index + 1] = claim(key, order)
end
return reply
