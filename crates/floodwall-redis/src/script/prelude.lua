-- How every script starts. ARGV[1] is the time after which the node no longer listens, in
-- microseconds. The reply is a list that starts with the clock, and has no more if that has passed.

local time = redis.call('TIME')
local clock = time[1] * 1e6 + time[2]
if clock > tonumber(ARGV[1]) then
  return { clock }
end

local floor, ceil, fmod, min, max = math.floor, math.ceil, math.fmod, math.min, math.max
local pack, unpack = struct.pack, struct.unpack

