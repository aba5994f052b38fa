-- The twins of domain/src/rule/, where each is explained.
--
-- `read` returns whether n fit, and the three numbers from which Rust works out the rest. `charge`
-- follows once the whole check is admitted. A cell starts at `c[at]`, and the rule's parameters at
-- `call[i]`.
local max, min = math.max, math.min

local hold -- of the check being decided, if it is a reservation
local changed = {} -- the subjects to save
local missing -- whether one of its counters must first be raised to the ledger
local starved -- whether it needs more tokens of a service guard

local function keep_until(key, time)
  redis.call('PEXPIRE', key, max(time - now, least_ttl, 1))
end

-- For what a cell cannot hold. It is in the same slot as its subject.
local function side_key(key, id)
  return key .. ':' .. id
end

-- Any refused check can name a new user, so a counter within a tenant is kept only this long
-- until it has counted something.
local ON_TRIAL = 10000

-- To the period's end and an hour more, as another enforcer's clock may still be in it. A lifetime
-- counter goes when it is idle, and comes back from the ledger.
local function keep_quota(c, at, period_end)
  c[at + 1], changed[c] = min(max(period_end, now) + HOUR, now - now % DAY + 35 * DAY), true
end

-- max, the period's end
local function read_quota(c, at, n, i, key)
  local since, token = c[at + 6], 0
  local used = c[at + 2] + c[at + 3] - c[at + 4] + c[at + 5]
  if since < trusted_since then
    if since == 0 then
      c[at + 1], c[at + 6], changed[c] = now + ON_TRIAL, -real_us, true
      if string.find(key, '}:t%d+$') then
        keep_quota(c, at, call[i + 1])
      end
    end
    token, missing = max(real_us, trusted_since, -since), true
  elseif used > 0 and c[at + 1] <= now + ON_TRIAL then
    keep_quota(c, at, call[i + 1])
  end
  return used + n <= call[i], used, call[i + 1], token
end

local function charge_quota(c, at, n, i, key)
  if hold then
    c[at + 5] = c[at + 5] + n
    hold.shares[#hold.shares + 1] = { key, c[at], n }
  elseif c[at + 2] < 4e15 then
    c[at + 2] = c[at + 2] + n
  end
  if c[at + 1] < call[i + 1] then
    keep_quota(c, at, call[i + 1])
  end
end

local quota = { width = 2, read = read_quota, charge = charge_quota, counts_all = true }

-- A second limit on a counter that the same check charges already.
local same_quota = { width = 2, read = read_quota, charge = function() end }

-- A counter of an earlier plan, kept up in case the tenant goes back.
local retired_quota = { width = 2, charge = charge_quota, counts_all = true }
function retired_quota.read(c, at, n, i, key)
  local before = missing
  read_quota(c, at, n, i, key)
  missing = before
  return true, 0, 0, 0
end

-- weight, drain, the most debt that this check may meet
local bucket = { width = 3 }
function bucket.read(c, at, _, i)
  local debt, since, room = c[at + 2], c[at + 3], call[i + 2]
  return room >= 0 and (now > since and debt - (now - since) * call[i + 1] or debt) <= room, debt, since, 0
end
function bucket.charge(c, at, n, i)
  local debt, since, drain = c[at + 2], c[at + 3], call[i + 1]
  if now > since then
    debt, since = debt - (now - since) * drain, now
  end
  debt = (debt > 0 and debt or 0) + n * call[i]
  c[at + 1], c[at + 2], c[at + 3] = since + (debt - debt % drain) / drain + 2, debt, since
end

local RULES = { quota, same_quota, retired_quota, bucket }

local new_log_entries = {}
local function write_logs()
  for list, entry in pairs(new_log_entries) do
    redis.call('RPUSH', list, struct.pack('<dd', entry.leaves, entry.count))
    keep_until(list, entry.leaves + 1000)
  end
end

-- The other rules are made only when one is asked for.
local function add_other_rules(wanted)
  local function roll(c, at, window)
    local start = max(now - now % window, c[at + 2])
    if start == c[at + 2] then
      return start, c[at + 3], c[at + 4]
    end
    return start, 0, start - c[at + 2] == window and c[at + 3] or 0
  end

  -- max, window
  local fixed_window = { width = 2 }
  function fixed_window.read(c, at, n, i)
    local _, count = roll(c, at, call[i + 1])
    return count + n <= call[i], c[at + 2], c[at + 3], 0
  end
  function fixed_window.charge(c, at, n, i)
    local start, count = roll(c, at, call[i + 1])
    c[at + 1], c[at + 2], c[at + 3] = start + call[i + 1], start, count + n
  end

  -- max, window
  local sliding_window = { width = 2 }
  function sliding_window.read(c, at, n, i)
    local window = call[i + 1]
    local start, count, previous = roll(c, at, window)
    local fits = previous * min(start + window - now, window) <= (call[i] - count - n) * window
    return fits, c[at + 2], c[at + 3], c[at + 4]
  end
  function sliding_window.charge(c, at, n, i)
    local start, count, previous = roll(c, at, call[i + 1])
    c[at + 1], c[at + 2], c[at + 3], c[at + 4] = start + 2 * call[i + 1], start, count + n, previous
  end

  -- max, window. The cell has the sum, and when the oldest entry leaves; it lasts as long as the
  -- newest. Entries are in a list of their own, and this call's are added to it as one.
  local sliding_log = { width = 2 }
  function sliding_log.read(c, at, n, i, key)
    if c[at + 1] <= now then
      c[at + 1], c[at + 2], c[at + 3] = 0, 0, 0
    end
    while c[at + 2] > 0 and c[at + 3] <= now do
      local oldest, next = unpack(redis.call('LRANGE', side_key(key, c[at]), 0, 1))
      redis.call('LPOP', side_key(key, c[at]))
      c[at + 2] = next and c[at + 2] - select(2, struct.unpack('<dd', oldest)) or 0
      c[at + 3], changed[c] = next and struct.unpack('<d', next) or 0, true
    end
    local excess, fits_at = c[at + 2] + n - call[i], 0
    if excess > 0 and n <= call[i] then
      fits_at = c[at + 1]
      for _, entry in ipairs(redis.call('LRANGE', side_key(key, c[at]), 0, excess - 1)) do
        local leaves, count = struct.unpack('<dd', entry)
        excess = excess - count
        if excess <= 0 then
          fits_at = leaves
          break
        end
      end
    end
    return c[at + 2] + n <= call[i], c[at + 2], c[at + 1], fits_at
  end
  function sliding_log.charge(c, at, n, i, key)
    local list, leaves = side_key(key, c[at]), max(c[at + 1], now + call[i + 1])
    -- A list can outlast its cell, and the call's next check must not read what is left in it.
    if c[at + 2] == 0 then
      redis.call('DEL', list)
    end
    local entry = new_log_entries[list] or { leaves = leaves, count = 0 }
    new_log_entries[list], entry.count = entry, entry.count + n
    c[at + 1], c[at + 2], c[at + 3] = leaves, c[at + 2] + n, c[at + 2] == 0 and leaves or c[at + 3]
  end

  -- max. The open reservations are in a sorted set of their own, by expiry.
  local concurrency = { width = 1 }
  function concurrency.read(c, at, _, i, key)
    local slots = side_key(key, c[at])
    redis.call('ZREMRANGEBYSCORE', slots, '-inf', now)
    local open = redis.call('ZCARD', slots)
    local must_end = open >= call[i] and redis.call('ZRANGE', slots, open - call[i], open - call[i], 'WITHSCORES')[2]
    return open < call[i], open, tonumber(must_end) or 0, 0
  end
  function concurrency.charge(c, at, _, _, key)
    if hold then
      local slots = side_key(key, c[at])
      redis.call('ZADD', slots, hold.expires_at, hold.id)
      keep_until(slots, redis.call('ZRANGE', slots, -1, -1, 'WITHSCORES')[2] + 1000)
      hold.slots[#hold.slots + 1] = slots
    end
  end

  -- free_attempts, delay, max_delay, forget_after
  local backoff = { width = 4 }
  local function attempts(c, at, i)
    return now - c[at + 3] >= call[i + 3] and 0 or c[at + 2]
  end
  function backoff.read(c, at, _, i)
    local doublings = attempts(c, at, i) - call[i]
    local fits = doublings < 0 or now >= c[at + 3] + min(call[i + 1] * 2 ^ min(doublings, 62), call[i + 2])
    return fits, c[at + 2], c[at + 3], 0
  end
  function backoff.charge(c, at, _, i)
    c[at + 2], c[at + 3] = attempts(c, at, i) + 1, max(now, c[at + 3])
    c[at + 1] = c[at + 3] + call[i + 3]
  end

  -- tokens that the enforcer brought for this check, whether it could lease more. Those that one
  -- check leaves are there for the next.
  local lease = { width = 2 }
  function lease.read(c, at, n, i)
    c[at + 2] = c[at + 2] + call[i]
    if c[at + 2] < n and call[i + 1] then
      starved = true
      return true, 0, 0, 0
    end
    return c[at + 2] >= n, c[at + 2] >= n and 1 or 0, 0, 0
  end
  function lease.charge(c, at, n)
    c[at + 2] = c[at + 2] - n
  end

  RULES[5], RULES[6], RULES[7] = fixed_window, sliding_window, sliding_log
  RULES[8], RULES[9], RULES[10] = concurrency, backoff, lease
  return RULES[wanted]
end

