-- The start of each script that moves a part of a batch: it makes each part run at most once, and in its turn.
--
-- KEYS   the DLQ, the operation's journal, then the destinations
-- ARGV   the batch number; how many of its entries came in earlier parts, or -1 to end it where it stands;
--        the journal's lifetime in seconds; then the script's own, from ARGV[OWN] on
-- Result a string of one letter for each entry, and a number. The letters are d (done), a (not where it was) and
--        t (the destination is of the wrong type). Ending a batch gives all its letters. A part out of turn gets "".
--
-- Redis cannot roll a script back, so every check comes before the first write, and adding before removing.
local dlq, journal, batch, earlier, OWN = KEYS[1], KEYS[2], tonumber(ARGV[1]), tonumber(ARGV[2]), 4

local last_batch, so_far, ended = string.match(redis.call('GET', journal) or '0:', '^(%d+):(%a*)(%.?)$')
if tonumber(last_batch) > batch then return {'', 0} end
if tonumber(last_batch) < batch then so_far, ended = '', '' end
if earlier < 0 then
  redis.call('SET', journal, batch .. ':' .. so_far .. '.', 'EX', ARGV[3])
  return {so_far, 0}
end
if ended ~= '' or earlier ~= #so_far then return {'', 0} end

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
  redis.call('SET', journal, batch .. ':' .. so_far .. letters, 'EX', ARGV[3])
  return {letters, number}
end
