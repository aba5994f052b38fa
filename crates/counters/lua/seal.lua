-- Seals a segment for recovery. From now on decide.lua adds nothing to it.
--
-- KEYS:  the segment; its seal.
-- ARGV:  for how many milliseconds its writer could still write to it.
-- Reply: the segment's entries, or nil.
redis.call('SET', KEYS[2], '', 'PX', ARGV[1])
return redis.call('GET', KEYS[1])
