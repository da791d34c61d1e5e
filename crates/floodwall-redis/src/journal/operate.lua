-- What an operator does, and other rare work. ARGV[2] names it.

local action = ARGV[2]
local MAX_PAGE_BYTES = 8e6

if action == 'list' then
  -- It gives the writes after a position, in any state or else only those that are set aside.
  local source, after, limit, with_bodies, id = ARGV[3], ARGV[4], ARGV[5], ARGV[6] == '1', ARGV[7]
  local scores, page, bytes = {}, {}, 0
  if source == 'id' then
    local score = call('ZSCORE', IDS, id)
    scores = score and tonumber(score) > tonumber(after) and { id, score } or {}
  else
    scores = call('ZRANGEBYSCORE', source == 'aside' and ASIDE or IDS, '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', '0', limit)
  end
  for index = 2, #scores, 2 do
    local write = bytes < MAX_PAGE_BYTES and load(pack('>d', scores[index]))
    if write then
      bytes = bytes + #write.record
      local record = with_bodies and write.record or write.record:sub(1, #write.record - write.body)
      page[#page + 1] = { write.at, write.state .. write.progress, record }
    end
  end
  return page
end

if action == 'import' then
  local write = parse(ARGV[3])
  if not call('ZSCORE', IDS, write.id) then
    local position = call('HINCRBY', META, 'position', '1')
    write.at = pack('>d', position)
    note_if_idle()
    call('HSET', WRITES, write.at, write.record)
    call('ZADD', IDS, whole(position), write.id)
    add(CALLERS, write.caller, write.size)
    add(META, 'bytes', write.size)
    enter(write, WAITING, ARGV[4], now)
  end
  return 1
end

allow_when_full()
local count = 0
if action == 'overtake' then
  local entries = call('ZRANGEBYLEX', ORDER, '[' .. ARGV[3], '(' .. ARGV[3] .. ARGV[4], 'LIMIT', '0', '100')
  for _, entry in ipairs(entries) do
    local write = load(entry:sub(-8))
    call('ZREM', ORDER, entry)
    if write then
      call('HSET', PROGRESS, write.at, OVERTAKEN .. write.progress)
    end
  end
  return #entries
elseif action == 'retry' then
  -- ARGV[3] replaces the fixed part of each write's progress, so that its problem stays.
  for argument = 4, #ARGV do
    local write = load(ARGV[argument])
    if write and write.state ~= WAITING then
      index(write, -1)
      note_if_idle()
      enter(write, WAITING, ARGV[3] .. write.progress:sub(#ARGV[3] + 1), now)
      count = count + 1
    end
  end
elseif action == 'discard' or action == 'withdraw' then
  -- Each argument is a position, and then the state that the write must be in, if any. To withdraw
  -- a write that was not acknowledged, it is the record.
  for argument = 3, #ARGV do
    local which = ARGV[argument]
    if action == 'withdraw' then
      which = pack('>d', tonumber(call('ZSCORE', IDS, parse(which).id)) or 0)
    end
    local write, state = load(which:sub(1, 8)), which:sub(9)
    if write and (state == '' or state == write.state) then
      local was_first = first(ORDER, write.lane .. WAITING) == write.lane .. WAITING .. write.at
      delete(write)
      if was_first and holder(write.lane) == UNCLAIMED then
        line_up(write.queue, write.lane, now)
      end
      count = count + 1
    end
  end
end
return count
