-- The limits' algorithms, for general_path.lua. Each has a twin in crates/domain/src/rule/, where it
-- is explained. A rule is a table of:
--
--   read(cells, cell, n, params, key)    returns whether n more fit, and then the three numbers of
--                                        the counter's state, from which Rust works out the rest
--   charge(cells, cell, n, params, key)  runs once the whole check has been admitted
--   param_count                          how many parameters it has in the call
--   counts_all                           whether it is charged even with what does not fit
--
-- The cell starts at `cells[cell]`, and the parameters at `call[params]`. `key` is the subject's.
local max, min = math.max, math.min

local hold -- the hold of the check being decided, if it is a reservation
local changed = {} -- the set of unpacked subjects that must be saved
local needs_load -- whether a quota counter of the check must first be loaded from the ledger
local needs_lease -- whether the check needs more tokens of a service guard

local allowance -- if the claim before was on an allowance: what that lets the next one use
local meter_count -- how many of the check's claims so far were on meters

local function keep_until(key, time)
  redis.call('PEXPIRE', key, max(time - now, min_ttl, 1))
end

-- A second key, for state that does not fit in a cell. It is in the same cluster slot as its subject.
local function side_key(key, id)
  return key .. ':' .. id
end

-- Any refused check can name a new user. So the counter of a scope within a tenant is kept only
-- this long until it has counted something.
local UNUSED_COUNTER_TTL = 10000

-- Keeps the cell until an hour after its period ends, because another enforcer's clock may still be
-- in the period. A lifetime counter expires after 35 idle days, and is then loaded from the ledger.
local function keep_quota(cells, cell, period_end)
  cells[cell + $CELL_EXPIRES_AT], changed[cells] = min(max(period_end, now) + HOUR, now - now % DAY + 35 * DAY), true
end

-- The state is: the use, the period's end, and a load stamp if the counter must be loaded (else 0).
-- The enforcer sends the stamp to raise.lua, with the ledger total.
local function read_quota(cells, cell, n, params, key)
  local loaded_at, load_stamp = cells[cell + $QUOTA_LOADED_AT], 0
  local used = cells[cell + $QUOTA_CHECKED]
    + cells[cell + $QUOTA_REPORTED]
    - cells[cell + $QUOTA_REFUNDED]
    + cells[cell + $QUOTA_HELD]
  if loaded_at < trusted_since then
    if loaded_at == 0 then -- a new cell
      cells[cell + $CELL_EXPIRES_AT], cells[cell + $QUOTA_LOADED_AT], changed[cells] =
        now + UNUSED_COUNTER_TTL, -real_us, true
      if string.find(key, '}:t[-.%d]+$') then -- the subject is a whole tenant
        keep_quota(cells, cell, call[params + $QUOTA_PERIOD_END])
      end
    end
    load_stamp, needs_load = max(real_us, trusted_since, -loaded_at), true
  elseif used > 0 and cells[cell + $CELL_EXPIRES_AT] <= now + UNUSED_COUNTER_TTL then
    keep_quota(cells, cell, call[params + $QUOTA_PERIOD_END])
  end
  local most = allowance or call[params + $QUOTA_MAX]
  allowance = false
  return used + n <= most, used, call[params + $QUOTA_PERIOD_END], load_stamp
end

local function charge_quota(cells, cell, n, params, key)
  if hold then
    cells[cell + $QUOTA_HELD] = cells[cell + $QUOTA_HELD] + n
    hold.shares[#hold.shares + 1] = { key, cells[cell + $CELL_ID], n }
  elseif cells[cell + $QUOTA_CHECKED] < 4e15 then -- so that it stays below 2^53
    cells[cell + $QUOTA_CHECKED] = cells[cell + $QUOTA_CHECKED] + n
  end
  if cells[cell + $CELL_EXPIRES_AT] < call[params + $QUOTA_PERIOD_END] then
    keep_quota(cells, cell, call[params + $QUOTA_PERIOD_END])
  end
end

local quota = { param_count = $QUOTA_PARAM_COUNT, read = read_quota, charge = charge_quota, counts_all = true }

-- A second limit on a counter that an earlier claim of the same check already charges.
local repeated_quota = { param_count = $QUOTA_PARAM_COUNT, read = read_quota, charge = function() end }

-- A counter of an earlier plan, still charged in case the tenant goes back. It never refuses a
-- check, or makes it wait for a load.
local retired_quota = { param_count = $QUOTA_PARAM_COUNT, charge = charge_quota, counts_all = true }
function retired_quota.read(cells, cell, n, params, key)
  local needed_load = needs_load
  read_quota(cells, cell, n, params, key)
  needs_load = needed_load
  return true, 0, 0, 0
end

-- A token bucket or a leaky one. A check fits if the debt that it finds is at most max_debt, which
-- is negative for a check that can never fit. The cell expires just after the debt has drained.
local bucket = { param_count = $BUCKET_PARAM_COUNT }
function bucket.read(cells, cell, _, params)
  local debt, charged_at, max_debt =
    cells[cell + $BUCKET_DEBT], cells[cell + $BUCKET_CHARGED_AT], call[params + $BUCKET_MAX_DEBT]
  return max_debt >= 0
    and (now > charged_at and debt - (now - charged_at) * call[params + $BUCKET_DRAIN] or debt) <= max_debt,
    debt, charged_at, 0
end
function bucket.charge(cells, cell, n, params)
  local debt, charged_at, drain =
    cells[cell + $BUCKET_DEBT], cells[cell + $BUCKET_CHARGED_AT], call[params + $BUCKET_DRAIN]
  if now > charged_at then
    debt, charged_at = debt - (now - charged_at) * drain, now
  end
  debt = (debt > 0 and debt or 0) + n * call[params + $BUCKET_WEIGHT]
  cells[cell + $CELL_EXPIRES_AT], cells[cell + $BUCKET_DEBT], cells[cell + $BUCKET_CHARGED_AT] =
    charged_at + (debt - debt % drain) / drain + 2, debt, charged_at
end

-- In the order of the RULE_ constants. add_rarer_rules adds the rest.
local RULES = { quota, repeated_quota, retired_quota, bucket }

-- What this call adds to each sliding log, by the key of the log's list.
local new_log_entries = {}
local function write_logs()
  for list, entry in pairs(new_log_entries) do
    redis.call('RPUSH', list, struct.pack('<dd', entry.leaves_at, entry.count))
    keep_until(list, entry.leaves_at + 1000)
  end
end

-- The rules of budgets, credit and allowances. A spend has no counter: its claim follows those on its
-- tariff's meters, and then those on its allowance, if it has one.
local function add_money_rules(wanted)
  local counts_before, added = {}, 0

  -- If an earlier claim of the check charges the same meter, n is 0, and only METER_ASKED is not.
  local meter = { param_count = $QUOTA_PARAM_COUNT, charge = charge_quota, counts_all = true }

  function meter.read(cells, cell, n, params, key)
    local _, used, period_end, load_stamp = read_quota(cells, cell, n, params, key)
    meter_count = meter_count + 1
    counts_before[meter_count] = min(max(used, 0), $MAX_TICKS)
    counts[meter_count] = min(max(used, 0) + call[params + $METER_ASKED], $MAX_TICKS)
    return true, used, period_end, load_stamp
  end

  -- The state is: the allowance, and two numbers as a quota has them.
  local allowance_rule = { param_count = $QUOTA_PARAM_COUNT }

  function allowance_rule.read(cells, cell, n, params, key)
    local _, _, period_end, load_stamp = read_quota(cells, cell, n, params, key)
    allowance = cells[cell + $QUOTA_LOADED_AT] > 0 and cells[cell + $ALLOWANCE_VALUE] or call[params + $ALLOWANCE_ESTIMATE]
    return true, allowance, period_end, load_stamp
  end

  function allowance_rule.charge(cells, cell, _, params)
    keep_quota(cells, cell, call[params + $QUOTA_PERIOD_END])
  end

  -- What the month before holds for reservations that are still open. Credit will have to pay for it.
  local held_over = { param_count = $HELD_OVER_PARAM_COUNT }

  function held_over.read(cells, cell, _, params)
    allowance = allowance - cells[cell + $QUOTA_HELD] * call[params + $HELD_OVER_FACTOR]
    return true, cells[cell + $QUOTA_HELD], 0, 0
  end

  -- The state is the spend before the check and after it. Rust works both out for itself. The third
  -- number is what the month's reservations hold of credit.
  local spend = { param_count = $SPEND_PARAM_COUNT, counts_all = true }

  function spend.read(cells, cell, _, params)
    local tariff, most = call[params + $SPEND_TARIFF], allowance or call[params + $SPEND_MOST]
    local before, after = spend_of(call, tariff, counts_before, meter_count), spend_of(call, tariff, counts, meter_count)
    allowance, added = false, call[params + $SPEND_HOLD_FACTOR] > 0 and after - before or added
    return after <= most or (after <= before and after < $MAX_TICKS), before, after, cells[cell + $QUOTA_HELD]
  end

  -- For credit, the cell keeps what this month's reservations add, for next month's held_over.
  function spend.charge(cells, cell, _, params, key)
    if hold and added > 0 and call[params + $SPEND_HOLD_FACTOR] > 0 then
      local share = math.ceil(added / call[params + $SPEND_HOLD_FACTOR])
      cells[cell + $QUOTA_HELD], cells[cell + $CELL_EXPIRES_AT] = cells[cell + $QUOTA_HELD] + share, now - now % DAY + 35 * DAY
      hold.shares[#hold.shares + 1] = { key, cells[cell + $CELL_ID], share }
    end
  end

  RULES[$RULE_METER], RULES[$RULE_ALLOWANCE], RULES[$RULE_HELD_OVER], RULES[$RULE_SPEND] = meter, allowance_rule, held_over, spend
  return RULES[wanted]
end

-- Creating functions takes time, so these rules are created only in a call that needs one of them.
local function add_rarer_rules(wanted)
  if wanted >= $RULE_METER then
    return add_money_rules(wanted)
  end

  -- The current window's start, its count, and the count of the window before.
  local function current_window(cells, cell, length)
    local start = max(now - now % length, cells[cell + $WINDOW_START])
    if start == cells[cell + $WINDOW_START] then
      return start, cells[cell + $WINDOW_COUNT], cells[cell + $WINDOW_PREVIOUS_COUNT]
    end
    return start, 0, start - cells[cell + $WINDOW_START] == length and cells[cell + $WINDOW_COUNT] or 0
  end

  local fixed_window = { param_count = $WINDOW_PARAM_COUNT }
  function fixed_window.read(cells, cell, n, params)
    local _, count = current_window(cells, cell, call[params + $WINDOW_LENGTH])
    return count + n <= call[params + $WINDOW_MAX], cells[cell + $WINDOW_START], cells[cell + $WINDOW_COUNT], 0
  end
  function fixed_window.charge(cells, cell, n, params)
    local start, count = current_window(cells, cell, call[params + $WINDOW_LENGTH])
    cells[cell + $CELL_EXPIRES_AT], cells[cell + $WINDOW_START], cells[cell + $WINDOW_COUNT] =
      start + call[params + $WINDOW_LENGTH], start, count + n
  end

  local sliding_window = { param_count = $WINDOW_PARAM_COUNT }
  function sliding_window.read(cells, cell, n, params)
    local length = call[params + $WINDOW_LENGTH]
    local start, count, previous = current_window(cells, cell, length)
    local fits = previous * min(start + length - now, length) <= (call[params + $WINDOW_MAX] - count - n) * length
    return fits, cells[cell + $WINDOW_START], cells[cell + $WINDOW_COUNT], cells[cell + $WINDOW_PREVIOUS_COUNT]
  end
  function sliding_window.charge(cells, cell, n, params)
    local start, count, previous = current_window(cells, cell, call[params + $WINDOW_LENGTH])
    cells[cell + $CELL_EXPIRES_AT],
      cells[cell + $WINDOW_START],
      cells[cell + $WINDOW_COUNT],
      cells[cell + $WINDOW_PREVIOUS_COUNT] =
      start + 2 * call[params + $WINDOW_LENGTH], start, count + n, previous
  end

  -- The entries are in a list under a side key. Each says when it leaves the window, and its count.
  -- All admissions of one call make one entry. The cell expires when the newest entry leaves.
  local sliding_log = { param_count = $WINDOW_PARAM_COUNT }
  function sliding_log.read(cells, cell, n, params, key)
    if cells[cell + $CELL_EXPIRES_AT] <= now then
      cells[cell + $CELL_EXPIRES_AT], cells[cell + $LOG_SUM], cells[cell + $LOG_OLDEST_LEAVES_AT] = 0, 0, 0
    end
    -- Drop the entries that have left the window.
    while cells[cell + $LOG_SUM] > 0 and cells[cell + $LOG_OLDEST_LEAVES_AT] <= now do
      local oldest, next = unpack(redis.call('LRANGE', side_key(key, cells[cell + $CELL_ID]), 0, 1))
      redis.call('LPOP', side_key(key, cells[cell + $CELL_ID]))
      cells[cell + $LOG_SUM] = next and cells[cell + $LOG_SUM] - select(2, struct.unpack('<dd', oldest)) or 0
      cells[cell + $LOG_OLDEST_LEAVES_AT], changed[cells] = next and struct.unpack('<d', next) or 0, true
    end
    -- If n does not fit, find when enough entries will have left.
    local excess, fits_at = cells[cell + $LOG_SUM] + n - call[params + $WINDOW_MAX], 0
    if excess > 0 and n <= call[params + $WINDOW_MAX] then
      fits_at = cells[cell + $CELL_EXPIRES_AT]
      for _, entry in ipairs(redis.call('LRANGE', side_key(key, cells[cell + $CELL_ID]), 0, excess - 1)) do
        local leaves_at, count = struct.unpack('<dd', entry)
        excess = excess - count
        if excess <= 0 then
          fits_at = leaves_at
          break
        end
      end
    end
    return cells[cell + $LOG_SUM] + n <= call[params + $WINDOW_MAX],
      cells[cell + $LOG_SUM], cells[cell + $CELL_EXPIRES_AT], fits_at
  end
  function sliding_log.charge(cells, cell, n, params, key)
    local list, leaves_at =
      side_key(key, cells[cell + $CELL_ID]), max(cells[cell + $CELL_EXPIRES_AT], now + call[params + $WINDOW_LENGTH])
    -- A list can outlast its cell, and the next check in this call must not read its stale entries.
    if cells[cell + $LOG_SUM] == 0 then
      redis.call('DEL', list)
    end
    local entry = new_log_entries[list] or { leaves_at = leaves_at, count = 0 }
    new_log_entries[list], entry.count = entry, entry.count + n
    cells[cell + $CELL_EXPIRES_AT], cells[cell + $LOG_SUM], cells[cell + $LOG_OLDEST_LEAVES_AT] =
      leaves_at,
      cells[cell + $LOG_SUM] + n,
      cells[cell + $LOG_SUM] == 0 and leaves_at or cells[cell + $LOG_OLDEST_LEAVES_AT]
  end

  -- The open reservations are in a sorted set under a side key, scored by their expiry.
  local concurrency = { param_count = $CONCURRENCY_PARAM_COUNT }
  function concurrency.read(cells, cell, _, params, key)
    local slots_key = side_key(key, cells[cell + $CELL_ID])
    redis.call('ZREMRANGEBYSCORE', slots_key, '-inf', now)
    local open = redis.call('ZCARD', slots_key)
    -- If all slots are taken: the expiry that will free one.
    local free_at = open >= call[params + $CONCURRENCY_MAX]
      and redis.call(
        'ZRANGE', slots_key, open - call[params + $CONCURRENCY_MAX], open - call[params + $CONCURRENCY_MAX], 'WITHSCORES'
      )[2]
    return open < call[params + $CONCURRENCY_MAX], open, tonumber(free_at) or 0, 0
  end
  function concurrency.charge(cells, cell, _, _, key)
    if hold then
      local slots_key = side_key(key, cells[cell + $CELL_ID])
      redis.call('ZADD', slots_key, hold.expires_at, hold.id)
      keep_until(slots_key, redis.call('ZRANGE', slots_key, -1, -1, 'WITHSCORES')[2] + 1000)
      hold.slot_keys[#hold.slot_keys + 1] = slots_key
    end
  end

  local backoff = { param_count = $BACKOFF_PARAM_COUNT }
  local function attempts(cells, cell, params)
    return now - cells[cell + $BACKOFF_LAST_ATTEMPT_AT] >= call[params + $BACKOFF_FORGET_AFTER] and 0
      or cells[cell + $BACKOFF_ATTEMPTS]
  end
  function backoff.read(cells, cell, _, params)
    local doublings = attempts(cells, cell, params) - call[params + $BACKOFF_FREE_ATTEMPTS]
    local fits = doublings < 0
      or now >= cells[cell + $BACKOFF_LAST_ATTEMPT_AT]
        + min(call[params + $BACKOFF_DELAY] * 2 ^ min(doublings, 62), call[params + $BACKOFF_MAX_DELAY])
    return fits, cells[cell + $BACKOFF_ATTEMPTS], cells[cell + $BACKOFF_LAST_ATTEMPT_AT], 0
  end
  function backoff.charge(cells, cell, _, params)
    cells[cell + $BACKOFF_ATTEMPTS], cells[cell + $BACKOFF_LAST_ATTEMPT_AT] =
      attempts(cells, cell, params) + 1, max(now, cells[cell + $BACKOFF_LAST_ATTEMPT_AT])
    cells[cell + $CELL_EXPIRES_AT] = cells[cell + $BACKOFF_LAST_ATTEMPT_AT] + call[params + $BACKOFF_FORGET_AFTER]
  end

  -- A service guard, paid in tokens that the enforcer has leased (src/lease.rs). The cell counts the
  -- tokens that came with this call, so what one check leaves is there for the next. The state's
  -- first number is 1 if there were enough.
  local lease = { param_count = $LEASE_PARAM_COUNT }
  function lease.read(cells, cell, n, params)
    cells[cell + $CELL_STATE] = cells[cell + $CELL_STATE] + call[params + $LEASE_TOKENS_BROUGHT]
    if cells[cell + $CELL_STATE] < n and call[params + $LEASE_CAN_GET_MORE] then
      needs_lease = true
      return true, 0, 0, 0
    end
    return cells[cell + $CELL_STATE] >= n, cells[cell + $CELL_STATE] >= n and 1 or 0, 0, 0
  end
  function lease.charge(cells, cell, n)
    cells[cell + $CELL_STATE] = cells[cell + $CELL_STATE] - n
  end

  RULES[$RULE_FIXED_WINDOW], RULES[$RULE_SLIDING_WINDOW], RULES[$RULE_SLIDING_LOG] =
    fixed_window, sliding_window, sliding_log
  RULES[$RULE_CONCURRENCY], RULES[$RULE_BACKOFF], RULES[$RULE_LEASE] = concurrency, backoff, lease
  return RULES[wanted]
end

