-- Adds keys to the sample in KEYS[1], and counts those that are left. From ARGV[2] on, each key's
-- life in milliseconds comes before its digest.

local now, longest = floor(clock / 1000), 0
for index = 2, #ARGV, 2 do
  local life = tonumber(ARGV[index])
  redis.call('ZADD', KEYS[1], string.format('%d', now + life), ARGV[index + 1])
  longest = max(longest, life)
end
if longest > 0 and redis.call('PTTL', KEYS[1]) < longest then
  redis.call('PEXPIRE', KEYS[1], string.format('%d', longest))
end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%d', now))
return { clock, redis.call('ZCARD', KEYS[1]) }
