-- Decides, in order, the checks that decide.lua has left: reads every claim, then charges all or none.
local REFUSED, ADMITTED, REPLAYED, CONFLICT, MISSING, STARVED, FAILED = 0, 1, 2, 3, 4, 5, 6

-- Leased tokens are counted at 0, which is never saved.
local subjects, charged, entries = { [0] = { 0 } }, {}, {}
-- More than all of a subject's limits can use at once, and fewer than Lua can pack.
local MAX_CELLS = 512
-- For each claim of the check being decided that is to be charged: where it is in the call, and its cell.
local due_claim, due_cell, due = {}, {}, 0

local function add_cell(c, id)
  local at = #c + 1
  c[at], c[at + 1], c[at + 2], c[at + 3], c[at + 4], c[at + 5], c[at + 6] = id, 0, 0, 0, 0, 0, 0
  return at
end

local function read_claims(own, i, claims)
  local admitted, out, count = true, replied + 1, 0
  reply[out] = FAILED
  for _ = 1, claims do
    local rule = RULES[call[i]] or add_other_rules(call[i])
    local subject, id, n = call[i + 2] or own, call[i + 3], call[i + 4]
    local c = subjects[subject]
    if not c then
      c = unpack_cells(stored[subject])
      subjects[subject] = c
    end
    local at = 2
    while c[at] ~= id do
      at = c[at] and at + WIDTH or add_cell(c, id)
    end
    local fits, first, second, third = rule.read(c, at, n, i + 5, KEYS[subject + 2])
    reply[out + 1] = first
    reply[out + 2] = second
    reply[out + 3] = third
    if n > 0 then
      if fits or rule.counts_all then
        count = count + 1
        due_claim[count], due_cell[count] = i, at
      end
      admitted = admitted and (fits or not call[i + 1])
    end
    i, out = i + 5 + rule.width, out + 3
  end
  due = count
  return admitted
end

local function charge_claims(own)
  for index = 1, due do
    local i = due_claim[index]
    local subject = call[i + 2] or own
    local c = subjects[subject]
    RULES[call[i]].charge(c, due_cell[index], call[i + 4], i + 5, KEYS[subject + 2])
    changed[c], charged[c] = true, true
  end
end

local function decide(own, i, entry)
  local dry_run, degraded, once, reservation = call[i + 2], call[i + 3], call[i + 4], call[i + 5]
  missing, starved = false, false
  local admitted = read_claims(own, i + 6, call[i + 1])

  local first = once and redis.call('GET', once[1])
  first = first and cmsgpack.unpack(first)
  if first and first[2] > now and first[4] ~= once[4] then
    if first[1] ~= once[2] then
      return CONFLICT
    end
    entries[#entries + 1] = not dry_run and first[3] or nil
    return REPLAYED, first[3], first[4]
  elseif missing and not degraded then
    return MISSING
  elseif not admitted then
    return REFUSED
  elseif starved then
    return STARVED
  elseif dry_run then
    return ADMITTED
  end

  hold = reservation and { id = reservation[2], expires_at = reservation[3], shares = {}, slots = {} }
  charge_claims(own)
  if hold then
    redis.call('HSET', reservation[1] .. 'holds', hold.id, cmsgpack.pack({ reservation[4], hold.shares, hold.slots }))
    redis.call('ZADD', reservation[1] .. 'expiries', hold.expires_at, hold.id)
  end
  if once then
    redis.call('SET', once[1], cmsgpack.pack({ once[2], once[3], entry, hold and reservation[4] }))
    keep_until(once[1], once[3])
  end
  entries[#entries + 1] = entry
  return ADMITTED
end

-- Leaves out the cells whose time is over, and the oldest if there are still too many.
local function save(subject, c)
  local kept, expires_at, surplus = 1, 0, -MAX_CELLS
  for at = 2, #c, WIDTH do
    surplus = surplus + (c[at + 1] > now and 1 or 0)
  end
  for at = 2, #c, WIDTH do
    if c[at + 1] > now and surplus > 0 then
      surplus = surplus - 1
    elseif c[at + 1] > now then
      if at > kept + 1 then
        for offset = 0, WIDTH - 1 do
          c[kept + 1 + offset] = c[at + offset]
        end
      end
      kept = kept + WIDTH
      if c[at + 1] > expires_at then
        expires_at = c[at + 1]
      end
    end
  end
  for index = #c, kept + 1, -1 do
    c[index] = nil
  end
  if kept == 1 then
    redis.call('DEL', KEYS[subject + 2])
  else
    -- One that has counted nothing may go by real time, even under a test clock.
    store(subject, c, expires_at, (stored[subject] or charged[c]) and least_ttl or 0)
  end
end

local function decide_and_reply(own, i, entry)
  local ok, verdict, first_entry, first_reservation = pcall(decide, own, i, entry)
  if ok then
    reply[replied + 1], replied = verdict, replied + 1 + 3 * call[i + 1]
  else
    reply[replied + 1], reply[replied + 2] = FAILED, type(verdict) == 'table' and verdict.err or tostring(verdict)
    replied = replied + 2
  end
  if verdict == REPLAYED then
    reply[replied + 1], reply[replied + 2], replied = first_entry, first_reservation or '', replied + 2
  end
end

for check = 1, #checks, 3 do
  local entry = string.sub(ARGV[3], (checks[check - 1] or 0) + 1, checks[check + 2])
  if reply[3 + (check - 1) / 3] then
    entries[#entries + 1] = entry
  else
    decide_and_reply(checks[check], checks[check + 1], entry)
  end
end

for subject = 2, #stored do
  if changed[subjects[subject]] then
    save(subject, subjects[subject])
  end
end
write_logs()
add_to_segment(table.concat(entries))
return cmsgpack.pack(reply)
