-- For wrk. Arguments: `pairs` or `events`, the token, and a file with a tenant's name on each line. A pair is
-- a reservation, and then its settlement.
local tenants, checks, unsettled, headers, serial = {}, {}, {}, nil, nil

function init(args)
  headers = { Authorization = 'Bearer ' .. args[2] }
  for tenant in io.lines(args[3]) do
    tenants[#tenants + 1] = tenant
    local body = '{"tenant":"' .. tenant .. '","operation":"search","quantity":1000,"reserve":"1h"}'
    checks[#checks + 1] = wrk.format('POST', '/v1/check', headers, body)
  end
  if args[1] == 'events' then
    serial, response = os.time() * 1000000, nil
  end
end

function request()
  if serial then
    serial = serial + 1
    local event = string.format('{"id":"%.0f","tenant":"%s","operation":"search"}', serial, tenants[math.random(#tenants)])
    return wrk.format('POST', '/v1/events', headers, '{"events":[' .. event .. ']}')
  elseif unsettled[1] then
    return wrk.format('POST', '/v1/reservations/' .. table.remove(unsettled) .. '/settle', headers, '{"quantity":777}')
  end
  return checks[math.random(#checks)]
end

function response(_, _, body)
  unsettled[#unsettled + 1] = body:match('"reservation":"([^"]+)"')
end
