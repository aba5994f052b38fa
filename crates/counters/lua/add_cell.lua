-- It is not in cells.lua, so that a call that ends on the fast path need not create it.
local function add_cell(cells, id)
  local cell = #cells + 1
  cells[cell], cells[cell + 1], cells[cell + 2], cells[cell + 3], cells[cell + 4], cells[cell + 5], cells[cell + 6] =
    id, 0, 0, 0, 0, 0, 0
  return cell
end

