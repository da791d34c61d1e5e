-- The arguments are this node's tiers. It gives each tier that has writes waiting, their number, and
-- whether a node that has the tier has been heard from lately.

local ATTENDED_FOR, NOTED_EVERY = 30e3, 5e3
local own, found, counts = {}, {}, call('HGETALL', TIERS)
for index = 2, #ARGV do
  own[ARGV[index]] = true
end
for index = 1, #counts, 2 do
  local tier = counts[index]
  local silence = now - (tonumber(call('HGET', META, 'attended:' .. tier)) or -math.huge)
  if own[tier] and silence > NOTED_EVERY then
    allow_when_full()
    call('HSET', META, 'attended:' .. tier, whole(now))
  end
  found[#found + 1] = { tier, counts[index + 1], silence < ATTENDED_FOR and 1 or 0 }
end
return found
