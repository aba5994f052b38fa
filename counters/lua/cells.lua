-- One key holds the state of one subject: a tenant, or a key, user or address within it. Its value
-- is a flat MessagePack array: when the key expires, and then seven numbers for each cell.
--
--   id, when it may be dropped, and five that belong to the cell's rule
--
-- A quota's five are `checked`, `reported`, `refunded`, `held` and `since`. `since` is the time, in
-- Redis's microseconds, as of which the counter has been raised to the ledger; or, negated, the
-- time at which it was found missing.
local WIDTH = 7

local function unpack_cells(packed)
  if packed then
    return cmsgpack.unpack(packed)
  end
  return { 0 }
end

local function find_cell(cells, id)
  for at = 2, #cells, WIDTH do
    if cells[at] == id then
      return at
    end
  end
end

