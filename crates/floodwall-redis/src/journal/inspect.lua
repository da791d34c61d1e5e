-- The arguments are the commands that the other scripts use. It gives those that this user may not
-- run, as far as the server can tell, and what INFO says if that is allowed.

local denied, info = {}, {}
for index = 2, redis.acl_check_cmd and #ARGV or 0 do
  local is_allowed = false
  -- The check wants a call of the right length.
  for extra = 0, 3 do
    local is_valid, answer = pcall(redis.acl_check_cmd, ARGV[index], META, unpack({ '0', '0', '0' }, 1, extra))
    is_allowed = is_allowed or (is_valid and answer)
  end
  if not is_allowed then
    denied[#denied + 1] = '+' .. ARGV[index]
  end
end
for _, section in ipairs({ 'server', 'persistence', 'memory', 'replication' }) do
  local text = redis.pcall('INFO', section)
  info[#info + 1] = type(text) == 'string' and text or ''
end
return { table.concat(denied, ' '), table.concat(info) }
