-- Deletes Redis's copy of a segment that has been posted to the ledger.
--
-- KEYS:  the segment; its partition's list of segments.
-- ARGV:  the segment's name.
-- Reply: none.
redis.call('UNLINK', KEYS[1])
redis.call('ZREM', KEYS[2], ARGV[1])
