-- Starts counters over, by zeroing each cell's expiry and the first two numbers of its state.
--
-- KEYS:  subjects.
-- ARGV:  for each subject, the id of a cell.
-- Reply: none.
for index, id in ipairs(ARGV) do
  local cells = unpack_cells(redis.call('GET', KEYS[index]))
  local cell = find_cell(cells, tonumber(id))
  if cell then
    cells[cell + $CELL_EXPIRES_AT], cells[cell + $CELL_STATE], cells[cell + ($CELL_STATE + 1)] = 0, 0, 0
    redis.call('SET', KEYS[index], pack_cells(cells), 'KEEPTTL')
  end
end
