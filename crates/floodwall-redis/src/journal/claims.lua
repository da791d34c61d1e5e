-- ARGV[2] names what to do. A claim is a token on a lane, which is due again when the lease ends.

local action = ARGV[2]

if action == 'claim' then
  local queue, token, lease = ARGV[3], ARGV[4], tonumber(ARGV[5])
  local place = first(READY, queue)
  if not place then
    return { -1, false }
  end
  local due, lane = struct.unpack('>dc16', place, #queue + 1)
  if due > now then
    return { math.ceil(due - now), false }
  end
  allow_when_full()
  local entry = first(ORDER, lane .. WAITING)
  local write = entry and load(entry:sub(-8))
  if not write then
    -- The write was dropped while a replica that has since died was running it.
    call('ZREM', ORDER, entry or '')
    line_up(queue, lane, now)
    return { 0, false }
  end
  line_up(queue, lane, now + lease, token)
  return { 0, { write.at, write.state .. write.progress, write.record } }
end

local queue, lane, token, delay = ARGV[3], ARGV[4], ARGV[5], tonumber(ARGV[6])
if holder(lane) ~= token then
  return 0
end
allow_when_full()
if action == 'renew' then
  line_up(queue, lane, now + delay, token)
  return 1
end

local progress, new_key = ARGV[8], ARGV[9]
-- An operator may have dropped the write while it ran.
local write = action ~= 'release' and load(ARGV[7])
if write and action == 'done' then
  delete(write)
elseif write then
  index(write, -1)
  if new_key ~= '' and new_key ~= write.key then
    write = parse(new_key .. write.record:sub(9), write.at)
    call('HSET', WRITES, write.at, write.record)
  end
  enter(write, action == 'set-aside' and SET_ASIDE or WAITING, progress, now + delay)
end
local has_stayed = action == 'release' or (write and write.lane == lane)
line_up(queue, lane, has_stayed and now + delay or now)
return 1
