-- The fleet's overrides are one string: the format's version, a revision and the text, with a space
-- after each number. Gives the revision and the text. The revision is 0 if there is nothing that any
-- version wrote, and -1 if a newer one did.
local function read_overrides(key)
  local stored = redis.call('GET', key) or ''
  local version, revision, start = stored:match('^(%d+) (%d+) ()')
  if not version then
    return 0, ''
  elseif version ~= '1' then
    return -1, ''
  end
  return tonumber(revision), stored:sub(start)
end

