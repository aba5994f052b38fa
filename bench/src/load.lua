-- For wrk. Arguments: the route under /v1, the token, and a file with a key on each line.
local requests = {}

function init(args)
  for key in io.lines(args[3]) do
    if args[1] == 'check' then
      local body = '{"key":"' .. key .. '","method":"GET","path":"/v1/items/42"}'
      requests[#requests + 1] = wrk.format('POST', '/v1/check', { Authorization = 'Bearer ' .. args[2] }, body)
    else
      requests[#requests + 1] = wrk.format('GET', '/v1/' .. args[1], {
        ['Kontingent-Token'] = args[2],
        ['X-Api-Key'] = key,
        ['X-Forwarded-Method'] = 'GET',
        ['X-Forwarded-Uri'] = '/v1/items/42',
      })
    end
  end
end

function request()
  return requests[math.random(#requests)]
end

function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print('result', summary.duration, summary.requests, errors.status, broken, latency:percentile(50), latency:percentile(99))
end
