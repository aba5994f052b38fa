-- Decides a list of checks, of which each may be a pool of several. counters/src/call.rs writes the
-- call and reads the reply. Every number stays below 2^53, where Lua is exact.
--
-- KEYS: the segment, its partition's list of segments, the segment's seal, and then the subjects.
-- ARGV: the header and the demands; the checks; their entries for the segment; and the segment so
-- far, if it is to be rewritten more briefly.
--
-- A check is: its subject, where its demand starts, and where its entry ends.
-- A demand is: plain?, its number of claims, dry run?, degraded?, an idempotency key, a reservation,
-- and then the claims. The checks of tenants on one plan mostly share one.
-- A claim is: rule, whether it may refuse, a subject other than the check's, cell, n, and the rule's
-- parameters.
local RAN, LATE, SEALED = 0, 1, 2
local QUOTA = 1
local HOUR, DAY = 3600000, 86400000

local call, checks = cmsgpack.unpack(ARGV[1]), cmsgpack.unpack(ARGV[2])
local deadline, now, least_ttl, trusted_since, abandoned_at, is_long, segment = unpack(call, 1, 7)

local time = redis.call('TIME')
local real_us = time[1] * 1000000 + time[2]
if real_us > deadline * 1000 then
  return cmsgpack.pack({ real_us, LATE })
end
-- A subject is known by its place here, and its key is two further on in KEYS.
local stored = redis.call('MGET', unpack(KEYS, 3))
if stored[1] then
  return cmsgpack.pack({ real_us, SEALED })
end

local function store(subject, c, expires_at, least_ttl)
  local is_same = expires_at == c[1] and least_ttl == 0
  c[1] = expires_at
  local packed = pack_cells(c)
  if is_same then
    redis.call('SET', KEYS[subject + 2], packed, 'KEEPTTL')
  else
    redis.call('SET', KEYS[subject + 2], packed, 'PX', math.max(expires_at - now, least_ttl))
  end
  stored[subject] = packed
end

local function add_to_segment(entries)
  local is_new = false
  if ARGV[4] then
    redis.call('SET', KEYS[1], ARGV[4] .. entries)
  elseif entries == '' then
    return
  else
    is_new = redis.call('APPEND', KEYS[1], entries) == #entries
  end
  if is_new or is_long then
    redis.call('ZADD', KEYS[2], abandoned_at, segment)
  end
end

-- Most checks are plain: they ask one subject's quotas and buckets, and fit. This admits such a one
-- and returns the subject as it was. At anything else it stops, with nothing changed.
local function admit_plainly(subject, i)
  local call, now, before = call, now, stored[subject]
  if not (call[i] and before and is_cells(before)) then
    return false
  end
  local c, claims = unpack_cells(before), call[i + 1]
  local expires_at = c[1]
  i = i + 6
  for _ = 1, claims do
    local id, n, at = call[i + 3], call[i + 4], 2
    while c[at] ~= id do
      if not c[at] then
        return false
      end
      at = at + WIDTH
    end
    local kept_until = c[at + 1]
    if call[i] == QUOTA then
      local checked = c[at + 2] + n
      if c[at + 6] < trusted_since or checked + c[at + 3] - c[at + 4] + c[at + 5] > call[i + 5] then
        return false
      elseif kept_until < call[i + 6] then
        kept_until = math.min(call[i + 6] + HOUR, now - now % DAY + 35 * DAY)
      end
      c[at + 2], i = checked, i + 7
    else
      local debt, since, drain = c[at + 2], c[at + 3], call[i + 6]
      if now > since then
        debt, since = debt - (now - since) * drain, now
      end
      debt = debt > 0 and debt or 0
      if debt > call[i + 7] then
        return false
      end
      debt = debt + n * call[i + 5]
      kept_until = since + (debt - debt % drain) / drain + 2
      c[at + 2], c[at + 3], i = debt, since, i + 8
    end
    c[at + 1] = kept_until
    if kept_until > expires_at then
      expires_at = kept_until
    end
  end
  store(subject, c, expires_at, least_ttl)
  return before
end

local reply, replied, all_plain = { real_us, RAN }, 2, true
for check = 1, #checks, 3 do
  local before = admit_plainly(checks[check], checks[check + 1])
  replied = replied + 1
  reply[replied], all_plain = before, all_plain and before
end
-- Lua makes every function anew in each call. So those of rules.lua and general_path.lua, which follow
-- here and decide the other checks, cost nothing where there are none.
if all_plain then
  add_to_segment(ARGV[3])
  return cmsgpack.pack(reply)
end

