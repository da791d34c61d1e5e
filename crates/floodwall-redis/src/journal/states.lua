-- Moves single writes in and out of the indexes.

local function index(write, sign)
  local change = function(subject)
    local entry = subject .. write.scheme .. write.state .. write.at
    return sign > 0 and call('ZADD', ORDER, '0', entry) or call('ZREM', ORDER, entry)
  end
  if write.state ~= OVERTAKEN then
    change(write.key)
  end
  if write.state == WAITING then
    change(write.caller)
    add(TIERS, write.tier, sign)
    add(META, 'waiting', sign)
  elseif sign > 0 then
    call('ZADD', ASIDE, whole((struct.unpack('>d', write.at))), write.at)
  else
    call('ZREM', ASIDE, write.at)
  end
end

-- Enters a write in this state. If it starts a lane, that is due at `due`.
local function enter(write, state, progress, due)
  write.state = state
  call('HSET', PROGRESS, write.at, state .. progress)
  index(write, 1)
  if state == WAITING and not call('HGET', LANES, write.lane) then
    line_up(write.queue, write.lane, due)
  end
end

local function delete(write)
  index(write, -1)
  call('HDEL', WRITES, write.at)
  call('HDEL', PROGRESS, write.at)
  call('ZREM', IDS, write.id)
  add(CALLERS, write.caller, -write.size)
  add(META, 'bytes', -write.size)
end
