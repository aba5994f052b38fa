#!lua flags=allow-oom
-- Deletes a segment that is in the ledger.
--
-- KEYS: the segment, and its partition's list of segments. ARGV: its name.
redis.call('UNLINK', KEYS[1])
redis.call('ZREM', KEYS[2], ARGV[1])
