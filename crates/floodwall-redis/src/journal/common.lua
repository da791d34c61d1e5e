-- What every script of the journal starts with. `scripts.rs` describes the keys.
-- Times are milliseconds. Numbers in names are big-endian doubles, which sort as text does.

local VERSION = 1
local META, WRITES, PROGRESS, IDS, ORDER, READY, LANES, CALLERS, TIERS, ASIDE = unpack(KEYS)
local WAITING, SET_ASIDE, OVERTAKEN = 'w', 'a', 'o'
local UNCLAIMED = '\0\0\0\0\0\0\0\0'
-- No digest is followed by this byte, so this sorts after whatever follows a prefix.
local LAST = string.rep('\255', 9)
local call, pack = redis.call, struct.pack

-- An error that starts with FLOODWALL does not count against the server, so limits go on using it.
local version = redis.pcall('HGET', META, 'version')
if type(version) == 'table' then
  return redis.error_reply('FLOODWALL the journal cannot be read: ' .. version.err)
elseif version and tonumber(version) > VERSION then
  return redis.error_reply('FLOODWALL the journal has format ' .. version .. ', which is newer than this node')
end

local time = call('TIME')
local clock = time[1] * 1e3 + time[2] / 1e3
-- A test gives the time by which lanes are due.
local now = ARGV[1] == '' and clock or tonumber(ARGV[1])

local function whole(number)
  return string.format('%d', number)
end

-- `at` is the packed position, and `queue` the tier's name after its length.
local function parse(record, at)
  local key, scheme, caller, size, body, tier, id = struct.unpack('>c8c8c8ddI4c0I4c0', record)
  return {
    at = at, key = key, scheme = scheme, lane = key .. scheme, caller = caller, size = size,
    body = body, tier = tier, queue = record:sub(41, 44 + #tier), id = id, record = record,
  }
end

local function load(at)
  local record = call('HGET', WRITES, at)
  if record then
    local write, progress = parse(record, at), call('HGET', PROGRESS, at) or WAITING
    write.state, write.progress = progress:sub(1, 1), progress:sub(2)
    return write
  end
end

local function first(set, prefix, after)
  return call('ZRANGEBYLEX', set, after or '[' .. prefix, '(' .. prefix .. LAST, 'LIMIT', '0', '1')[1]
end

local function holder(lane)
  return (call('HGET', LANES, lane) or UNCLAIMED):sub(1, 8)
end

-- Gives a lane a new place in its tier's line, or forgets it if it is empty and unclaimed.
local function line_up(queue, lane, due, token)
  local old = call('HGET', LANES, lane)
  if old then
    call('ZREM', READY, old:sub(9))
  end
  if token or first(ORDER, lane .. WAITING) then
    local place = queue .. pack('>d', due) .. lane
    call('ZADD', READY, '0', place)
    call('HSET', LANES, lane, (token or UNCLAIMED) .. place)
  else
    call('HDEL', LANES, lane)
  end
end

local function add(hash, field, amount)
  if call('HINCRBY', hash, field, whole(amount)) <= 0 then
    call('HDEL', hash, field)
  end
end

-- Nodes trust for a moment that an empty journal stays so, and this tells appends to wait that out.
local function note_if_idle()
  if call('ZCARD', ORDER) == 0 then
    call('HSET', META, 'busy_since', whole(math.ceil(clock)), 'version', VERSION)
  end
end

-- A script that starts with a deletion may go on when the server's memory is full.
local function allow_when_full()
  call('HDEL', META, '')
end
