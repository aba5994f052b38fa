-- Reads and writes subjects. This file goes in front of each script that does so.
--
-- In all scripts, a name after a dollar sign is a number from src/script_layout.rs, which is filled
-- in when the script is assembled. Lua adds up such numbers in parentheses when it compiles.
--
-- A subject is a tenant, or a key, user or address within it. It has one Redis key, whose value is
-- a row of little-endian doubles: when the key expires, and then one cell for each counter. A cell
-- is seven numbers: its id, when it expires, and five that belong to its rule.
--
-- A quota's five are checked, reported, refunded, held and loaded_at. A positive loaded_at is the
-- time, in Redis's microseconds, as of which the counter includes the ledger. A negative one is the
-- time at which the counter was found missing.
--
-- A meter's are the same. An allowance has its value and the time at which that was read in place of
-- reported and refunded.
--
-- In the code, `cells` is an unpacked subject, and `cell` is the position where one cell starts.

local formats = {}
local function format_of(count)
  formats[count] = formats[count] or '<' .. string.rep('d', count)
  return formats[count]
end

local function is_cells(packed)
  return #packed % (8 * $CELL_WIDTH) == 8
end

local function unpack_cells(packed)
  if not packed then
    return { 0 }
  elseif not is_cells(packed) then
    error('a subject has a value of another format')
  end
  local count = #packed / 8
  local cells = { struct.unpack(formats[count] or format_of(count), packed) }
  cells[count + 1] = nil -- struct.unpack also returns where it stopped
  return cells
end

local function pack_cells(cells)
  return struct.pack(formats[#cells] or format_of(#cells), unpack(cells))
end

local function find_cell(cells, id)
  for cell = $FIRST_CELL, #cells, $CELL_WIDTH do
    if cells[cell + $CELL_ID] == id then
      return cell
    end
  end
end

