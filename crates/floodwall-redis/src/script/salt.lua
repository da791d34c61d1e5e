-- Gives the number in KEYS[1], which becomes ARGV[2] if there is none.

redis.call('SET', KEYS[1], ARGV[2], 'NX')
return { clock, redis.call('GET', KEYS[1]) }
