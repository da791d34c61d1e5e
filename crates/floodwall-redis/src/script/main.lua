-- Runs each order in ARGV on its part of KEYS. An empty one is the same as the one before. Its answer
-- is a string, or a status with its error.

local reply, skipped, run, order, buckets, count = { clock }, 0
for index = 2, #ARGV do
  if ARGV[index] ~= '' then
    order = ARGV[index]
    buckets, count = read_buckets(order)
  end
  local answer = buckets and charge_buckets(buckets, skipped)
  if not answer then
    run = run or general_rules()
    local worked, result, writes = pcall(run, order, skipped)
    answer = worked and result or { ok = tostring(type(result) == 'table' and result.err or result) }
    for _, write in ipairs(worked and writes or {}) do
      local key, life, value = write[1], string.format('%d', write[2]), write[3]
      if value then
        redis.call('SET', key, value, 'PX', life)
      else
        redis.call('PEXPIRE', key, life)
      end
    end
  end
  reply[index], skipped = answer, skipped + count
end
return reply
