-- Starts cells over. KEYS: subjects. ARGV: the id of a cell in each.
for index, id in ipairs(ARGV) do
  local c = unpack_cells(redis.call('GET', KEYS[index]))
  local at = find_cell(c, tonumber(id))
  if at then
    c[at + 1], c[at + 2], c[at + 3] = 0, 0, 0
    redis.call('SET', KEYS[index], pack_cells(c), 'KEEPTTL')
  end
end
