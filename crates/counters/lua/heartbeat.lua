#!lua
-- KEYS:  the region's mark (src/connections/mark.rs).
-- ARGV:  optionally, the mark to write if there is none.
-- Reply: the time, and the mark.
if ARGV[1] then
  redis.call('SET', KEYS[1], ARGV[1], 'NX')
end
return { redis.call('TIME'), redis.call('GET', KEYS[1]) }
