-- Moves an open reservation's expiry, and returns whether it was open. Without a new expiry, only
-- gives up its concurrency slots.
--
-- KEYS: the partition's holds, and their expiries. ARGV: id, now, least lifetime of a key, expiry.
local id, now, least_ttl, expires_at = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local packed = redis.call('HGET', KEYS[1], id)
if not packed or tonumber(redis.call('ZSCORE', KEYS[2], id)) <= now then
  return 0
end
for _, slots in ipairs(cmsgpack.unpack(packed)[3]) do
  if expires_at then
    redis.call('ZADD', slots, 'XX', expires_at, id)
    redis.call('PEXPIRE', slots, math.max(expires_at - now + 1000, least_ttl), 'GT')
  else
    redis.call('ZREM', slots, id)
  end
end
if expires_at then
  redis.call('ZADD', KEYS[2], expires_at, id)
end
return 1
