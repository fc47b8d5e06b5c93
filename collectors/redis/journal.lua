-- The start of each script that moves a batch: it makes a batch run at most once.
--
-- KEYS   the DLQ, the operation's journal, then the destinations
-- ARGV   the batch number, the journal's lifetime in seconds, then the script's own
-- Result a string of one letter for each entry, and a number. The letters are d (done), a (not where it was) and
--        t (the destination is of the wrong type). A batch that has run gets its letters again, and an older one "".
--
-- Redis cannot roll a script back, so every check comes before the first write, and adding before removing.
local dlq, journal, batch = KEYS[1], KEYS[2], tonumber(ARGV[1])

local last_batch, last_result = string.match(redis.call('GET', journal) or '', '^(%d+):(.*)$')
if last_batch and tonumber(last_batch) >= batch then
  return {tonumber(last_batch) == batch and last_result or '', 0}
end

local function refusal(needs)
  needs[#needs + 1] = {'SET', journal, ''}
  for _, need in ipairs(redis.acl_check_cmd and needs or {}) do
    if not redis.acl_check_cmd(unpack(need)) then
      return redis.error_reply('NOPERM this user may not run ' .. need[1] .. ' here')
    end
  end
end

local function record(result, number)
  local letters = table.concat(result)
  redis.call('SET', journal, batch .. ':' .. letters, 'EX', ARGV[2])
  return {letters, number}
end
