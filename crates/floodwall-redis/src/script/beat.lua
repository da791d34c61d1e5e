-- A node's heartbeat. KEYS are the live nodes, the overrides, and the revision that each node has
-- applied. `life` is how many milliseconds the node counts for: 0 if it leaves, or nothing to say
-- no news of it. Any `channel` is told, so that idle nodes look too.

local node, life, channel = ARGV[2], tonumber(ARGV[3]), ARGV[4]
local known, applied, awaited = tonumber(ARGV[5]), ARGV[6], ARGV[7]
local now, was_unknown, has_applied = floor(clock / 1000), 0, 0

if ARGV[8] == '1' or life == 0 then
  -- A node that leaves has applied nothing. For a probe this changes nothing, but a store that takes
  -- no writes refuses it.
  redis.call('ZADD', KEYS[3], 'XX', 0, life == 0 and node or '')
end
if life then
  was_unknown = redis.call('ZADD', KEYS[1], string.format('%d', now + life), node)
  if redis.call('PTTL', KEYS[1]) < life then
    redis.call('PEXPIRE', KEYS[1], ARGV[3])
  end
  redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%d', now))
end
if applied ~= '0' then
  -- Only a node that counts may be among those that have applied it.
  if redis.call('ZADD', KEYS[1], 'NX', string.format('%d', now + 5000), node) == 1 and redis.call('PTTL', KEYS[1]) < 0 then
    redis.call('PEXPIRE', KEYS[1], 5000)
  end
  redis.call('ZADD', KEYS[3], applied, node)
  redis.call('PEXPIRE', KEYS[3], 60000)
end
if awaited ~= '0' then
  redis.call('ZREMRANGEBYSCORE', KEYS[3], '-inf', '(' .. awaited)
  has_applied = redis.call('ZCARD', KEYS[3])
end
if channel ~= '' then
  redis.pcall('PUBLISH', channel, 'nodes')
end

local revision, text = read_overrides(KEYS[2])
return { clock, redis.call('ZCARD', KEYS[1]), was_unknown, has_applied, revision, revision > known and text or '' }
