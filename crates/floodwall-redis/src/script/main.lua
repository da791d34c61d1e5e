-- Runs each order in ARGV on its part of KEYS. Its answer is a string, or a status with its error.

local reply, skipped, run = { clock }, 0, nil
for index = 2, #ARGV do
  local order = ARGV[index]
  local action, given_time, delay, count = unpack('<dddd', order)
  local answer = action == 1 and delay == 0 and pay_buckets(order, skipped, count, given_time)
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
