-- For wrk. Arguments: the route under /v1, the token, and a file with a key on each line. A user may
-- follow the key, or `*` for a new one each time. So may a path.
local requests = {}
local new_users

function init(args)
  for line in io.lines(args[3]) do
    local key, user, path = line:match('(%S+) ?([^/ ]*) ?(%S*)')
    if args[1] == 'check' then
      local body = '{"key":"' .. key .. '","method":"GET","path":"/v1/items/42"}'
      requests[#requests + 1] = wrk.format('POST', '/v1/check', { Authorization = 'Bearer ' .. args[2] }, body)
    else
      requests[#requests + 1] = wrk.format('GET', '/v1/' .. args[1], {
        ['Kontingent-Token'] = args[2],
        ['X-Api-Key'] = key,
        ['X-User'] = user ~= '' and user or nil,
        ['X-Forwarded-Method'] = 'GET',
        ['X-Forwarded-Uri'] = path ~= '' and path or '/v1/items/42',
      })
    end
    new_users = user == '*' and os.time() * 1000000
  end
end

function request()
  if new_users then
    new_users = new_users + 1
    return (requests[1]:gsub('%*', string.format('%.0f', new_users)))
  end
  return requests[math.random(#requests)]
end
