-- Takes a batch of entries out of a list DLQ, first pushing each to its destination if it has one.
--
-- KEYS   the DLQ, the operation's journal, then the destinations
-- ARGV   the batch number, the journal's lifetime in seconds, then four for each entry, oldest first:
--          its distance from the DLQ's oldest end, or -1 if it is not in the DLQ
--          its SHA-1
--          its destination's index in KEYS, or 0 for none
--          "=" to push it as it is, or "+" followed by the bytes to push
-- Result one letter for each entry: d (done), a (not where it was), t (the destination is not a list).
--        A batch that has run gets its first result again. One older than that gets "".
--
-- Redis cannot roll a script back, so every check comes before the first write, and pushes before removals.
local dlq, journal, batch = KEYS[1], KEYS[2], tonumber(ARGV[1])

local last_batch, last_result = string.match(redis.call('GET', journal) or '', '^(%d+):(.*)$')
if last_batch and tonumber(last_batch) >= batch then
  return tonumber(last_batch) == batch and last_result or ''
end

if redis.acl_check_cmd then
  local needs = {{'SET', journal, ''}, {'LSET', dlq, '0', ''}, {'LREM', dlq, '0', ''}, {'LTRIM', dlq, '0', '0'}}
  for index = 3, #KEYS do needs[#needs + 1] = {'LPUSH', KEYS[index], ''} end
  for _, need in ipairs(needs) do
    if not redis.acl_check_cmd(unpack(need)) then
      return redis.error_reply('NOPERM this user may not run ' .. need[1] .. ' here')
    end
  end
end

local pushes = {}
for index = 3, #KEYS do
  local kind = redis.call('TYPE', KEYS[index]).ok
  if kind == 'list' or kind == 'none' then pushes[index] = {} end
end

local window, nearest, farthest = {}, tonumber(ARGV[3] or -1), tonumber(ARGV[#ARGV - 3] or -1)
if nearest >= 0 then window = redis.call('LRANGE', dlq, -farthest - 1, -nearest - 1) end

local result, taken = {}, {}
for at = 3, #ARGV, 4 do
  local distance, target, change = tonumber(ARGV[at]), tonumber(ARGV[at + 2]), ARGV[at + 3]
  local entry = distance >= 0 and window[#window - (distance - nearest)]
  if distance >= 0 and not (entry and redis.sha1hex(entry) == ARGV[at + 1]) then
    result[#result + 1] = 'a'
  elseif target > 0 and not pushes[target] then
    result[#result + 1] = 't'
  else
    result[#result + 1] = 'd'
    if target > 0 then table.insert(pushes[target], change == '=' and entry or string.sub(change, 2)) end
    if distance >= 0 then taken[#taken + 1] = distance end
  end
end

for index = 3, #KEYS do
  if pushes[index] and #pushes[index] > 0 then redis.call('LPUSH', KEYS[index], unpack(pushes[index])) end
end

if #taken > 0 and taken[#taken] == #taken - 1 then
  redis.call('LTRIM', dlq, 0, -#taken - 1)
elseif #taken > 0 then
  -- A list has no delete by position. Mark the entries, then sweep from the nearer end.
  local mark = journal .. ':' .. batch
  local from_oldest_end = taken[#taken] < redis.call('LLEN', dlq) - taken[1]
  for _, distance in ipairs(taken) do redis.call('LSET', dlq, -distance - 1, mark) end
  redis.call('LREM', dlq, from_oldest_end and -#taken or #taken, mark)
end

local letters = table.concat(result)
redis.call('SET', journal, batch .. ':' .. letters, 'EX', ARGV[2])
return letters
