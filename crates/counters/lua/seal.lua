#!lua flags=allow-oom
-- Returns a segment, to which nothing more is added from now on.
--
-- KEYS: the segment, and its seal. ARGV: for how long its writer could still write.
redis.call('SET', KEYS[2], '', 'PX', ARGV[1])
return redis.call('GET', KEYS[1])
