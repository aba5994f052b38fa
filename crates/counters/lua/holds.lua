-- Returns the id and the reservation of some expired holds, and of those named that are there.
--
-- KEYS: the partition's holds, and their expiries. ARGV: now, how many expired ones, ids.
local ids = redis.call('ZRANGE', KEYS[2], '-inf', ARGV[1], 'BYSCORE', 'LIMIT', 0, ARGV[2])
for index = 3, #ARGV do
  ids[#ids + 1] = ARGV[index]
end
local found = {}
for _, id in ipairs(ids) do
  local packed = redis.call('HGET', KEYS[1], id)
  found[#found + 1] = packed and { id, cmsgpack.unpack(packed)[1] } or nil
end
return found
