-- One key holds the state of one subject: a tenant, or a key, user or address within it. Its value
-- is a row of little-endian doubles: when the key expires, and then seven numbers for each cell.
--
--   id, when it may be dropped, and five that belong to the cell's rule
--
-- A quota's five are `checked`, `reported`, `refunded`, `held` and `since`. `since` is the time, in
-- Redis's microseconds, as of which the counter has been raised to the ledger; or, negated, the
-- time at which it was found missing.
local WIDTH = 7

local layouts = {}
local function layout(numbers)
  layouts[numbers] = layouts[numbers] or '<' .. string.rep('d', numbers)
  return layouts[numbers]
end

local function is_cells(packed)
  return #packed % (8 * WIDTH) == 8
end

local function unpack_cells(packed)
  if not packed then
    return { 0 }
  elseif not is_cells(packed) then
    error('a subject has a value of another format')
  end
  local numbers = #packed / 8
  local cells = { struct.unpack(layouts[numbers] or layout(numbers), packed) }
  cells[numbers + 1] = nil
  return cells
end

local function pack_cells(cells)
  return struct.pack(layouts[#cells] or layout(#cells), unpack(cells))
end

local function find_cell(cells, id)
  for at = 2, #cells, WIDTH do
    if cells[at] == id then
      return at
    end
  end
end

