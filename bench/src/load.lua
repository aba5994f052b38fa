-- For wrk. Arguments: "forward-auth" or "check", the token, and a file with a key on each line.
local requests = {}

function init(args)
  for key in io.lines(args[3]) do
    if args[1] == 'check' then
      local body = '{"key":"' .. key .. '","method":"GET","path":"/v1/items/42"}'
      requests[#requests + 1] = wrk.format('POST', '/v1/check', { Authorization = 'Bearer ' .. args[2] }, body)
    else
      requests[#requests + 1] = wrk.format('GET', '/v1/forward-auth', {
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

function done(summary)
  local errors = summary.errors
  print('result', summary.duration, summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout)
end
