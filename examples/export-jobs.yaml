# Export jobs, billed by the row. The quantity at the start is an estimate; the job settles it when
# it ends. A job's status costs nothing, so it can still be read when the quota is spent.
version: 1

operations:
  export: {routes: ["POST /v1/exports"], reserve: 10m, on_expiry: release}
  status: {routes: ["GET /v1/exports/{id}"], cost: 0}

plans:
  standard:
    limits:
      rows: {type: quota, max: 1000000, period: month}
      running: {type: concurrency, max: 2, operations: [export]}
      polling: {type: token_bucket, max: 1, window: 1s, burst: 5, per: resource, operations: [status]}

tenants:
  acme: {plan: standard}
