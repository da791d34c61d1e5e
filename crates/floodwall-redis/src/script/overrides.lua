-- Replaces the fleet's overrides, unless they have changed since they were read, and tells the nodes.

local expected, revision, text, channel = tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
if read_overrides(KEYS[1]) ~= expected then
  return { clock, 0 }
end
redis.call('SET', KEYS[1], '1 ' .. revision .. ' ' .. text)
redis.pcall('PUBLISH', channel, 'overrides')
return { clock, 1 }
