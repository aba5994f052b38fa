-- Finds the holds that have expired, and looks up others by id.
--
-- KEYS:  the partition's holds; their expiries.
-- ARGV:  now; the most expired holds to return; then any number of hold ids.
-- Reply: for each hold that exists, its id and its reservation's signed id.
local ids = redis.call('ZRANGE', KEYS[2], '-inf', ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[2])
for index = 3, #ARGV do
  ids[#ids + 1] = ARGV[index]
end
local found = {}
for _, id in ipairs(ids) do
  local packed = redis.call('HGET', KEYS[1], id)
  found[#found + 1] = packed and { id, cmsgpack.unpack(packed)[$HOLD_SIGNED_ID] } or nil
end
return found
