-- Follows each script for wrk, and prints what wrk.rs reads.
function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print('result', summary.duration, summary.requests, errors.status, broken, latency:percentile(50), latency:percentile(99))
end
