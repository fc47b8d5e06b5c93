-- Takes a batch of entries out of a stream, first adding each to its destination if it has one. Follows journal.lua.
--
-- ARGV   for each entry, oldest first: its id, or "" throughout a batch of entries that are not in the DLQ;
--        its destination's index in KEYS, or 0 for none;
--        and how many names and values follow to add in its place, or 0 to add it as it is.
local needs = {{'XDEL', dlq, '0-1'}}
local is_stream = {}
for index = 3, #KEYS do
  needs[#needs + 1] = {'XADD', KEYS[index], '*', '', ''}
  -- Adding to a stream that has gone would make one that no group reads.
  is_stream[index] = redis.call('TYPE', KEYS[index]).ok == 'stream'
end
local refused = refusal(needs)
if refused then return refused end

local last, entries, at = OWN, {}, OWN
while at <= #ARGV do last, at = at, at + 3 + ARGV[at + 2] end
if ARGV[OWN] ~= '' then
  for _, entry in ipairs(redis.call('XRANGE', dlq, ARGV[OWN], ARGV[last])) do entries[entry[1]] = entry end
end

local result, additions, taken = {}, {}, {}
at = OWN
while at <= #ARGV do
  local id, target, count = ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
  local entry = entries[id]
  if id ~= '' and not entry then
    result[#result + 1] = 'a'
  elseif target > 0 and not is_stream[target] then
    result[#result + 1] = 't'
  else
    result[#result + 1] = 'd'
    if target > 0 then
      additions[#additions + 1] = {KEYS[target], count > 0 and {unpack(ARGV, at + 3, at + 2 + count)} or entry[2]}
    end
    if entry then taken[#taken + 1] = id end
  end
  at = at + 3 + count
end

for _, addition in ipairs(additions) do redis.call('XADD', addition[1], '*', unpack(addition[2])) end
if #taken > 0 then redis.call('XDEL', dlq, unpack(taken)) end
return record(result, 0)
