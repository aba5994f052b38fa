-- Raises quota counters to the ledger's figures, and frees the holds that those include, so that a
-- reservation is never counted twice, or not at all. Returns each counter as it was.
--
-- KEYS: the subjects. ARGV: the figures; the reservations that are over.
local subjects, holds, before = {}, {}, {}

-- A subject of another format counts as absent, so that it holds up no other.
local function cell(key, id)
  if not subjects[key] then
    local packed = redis.call('GET', key)
    subjects[key] = unpack_cells(packed and is_cells(packed) and packed)
  end
  return subjects[key], find_cell(subjects[key], id)
end

-- A hold is: its reservation as callers know it, its shares of counters, its concurrency slots.
local function load_hold(home, id)
  if holds[id] == nil then
    local packed = redis.call('HGET', home .. 'holds', id)
    holds[id] = packed and { home = home, record = cmsgpack.unpack(packed) }
  end
  return holds[id] and holds[id].record
end

local function free(share)
  local c, at = cell(share[1], share[2])
  if at then
    c[at + 5] = math.max(c[at + 5] - share[3], 0)
  end
  share[3] = 0
end

-- Drops the cells whose ids lie between the two.
local function drop_between(c, low, high)
  for at = #c - WIDTH + 1, 2, -WIDTH do
    if c[at] > low and c[at] < high then
      for _ = 1, WIDTH do
        table.remove(c, at)
      end
    end
  end
end

local function raise(key, id, first_id, token, parts, home, ended)
  -- A counter that starts takes the place of its earlier restarts.
  if token > 0 then
    drop_between(cell(key, id), first_id, id)
  end
  local c, at = cell(key, id)
  if not at then
    return {}
  end
  local was = { unpack(c, at + 2, at + 6) }
  for part = 1, 3 do
    c[at + 1 + part] = math.max(c[at + 1 + part], parts[part])
  end
  -- Only a figure that was asked for after the counter went missing can vouch for it.
  if token > 0 and token >= math.abs(c[at + 6]) then
    c[at + 6] = token
  end
  for _, reservation in ipairs(ended) do
    local record = load_hold(home, reservation)
    for _, share in ipairs(record and record[2] or {}) do
      if share[1] == key and share[2] == id then
        free(share)
      end
    end
  end
  return was
end

for index, figure in ipairs(cmsgpack.unpack(ARGV[1])) do
  before[index] = raise(unpack(figure))
end

for _, over in ipairs(cmsgpack.unpack(ARGV[2])) do
  local home, id = unpack(over)
  local record = load_hold(home, id)
  if record then
    for _, share in ipairs(record[2]) do
      free(share)
    end
    for _, slots in ipairs(record[3]) do
      redis.call('ZREM', slots, id)
    end
    redis.call('HDEL', home .. 'holds', id)
    holds[id] = false
  end
  redis.call('ZREM', home .. 'expiries', id)
end

for id, hold in pairs(holds) do
  if hold then
    redis.call('HSET', hold.home .. 'holds', id, cmsgpack.pack(hold.record))
  end
end
for key, c in pairs(subjects) do
  if c[2] then
    redis.call('SET', key, pack_cells(c), 'KEEPTTL')
  end
end
return before
