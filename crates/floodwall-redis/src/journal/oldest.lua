-- The arguments are subjects. It gives whether the journal is idle, and the first entry of each kind.

if call('ZCARD', ORDER) == 0 then
  return { 1, {} }
end
local found = {}
for index = 2, #ARGV do
  local entry = first(ORDER, ARGV[index])
  while entry do
    found[#found + 1] = entry
    entry = first(ORDER, ARGV[index], '(' .. entry:sub(1, 17) .. LAST)
  end
end
return { 0, found }
