# A REST API sold in three tiers. The bucket protects the service; the quotas are what is sold.
version: 1

operations:
  read: {routes: ["GET /v1/{*rest}"], on_outage: allow}
  write: {routes: ["* /v1/{*rest}"], cost: 5}
  report: {routes: ["POST /v1/reports"], cost: 100}

plans:
  free:
    operations: [read, write]
    limits:
      burst: {type: token_bucket, max: 2, window: 1s, burst: 10}
      daily: {type: quota, max: 1000, period: day}
  team:
    limits:
      burst: {type: token_bucket, max: 50, window: 1s, burst: 100}
      per-key: {type: token_bucket, max: 25, window: 1s, burst: 50, per: key}
      monthly: {type: quota, max: 1000000, period: month}
  enterprise:
    costs: {report: 20}
    limits:
      burst: {type: token_bucket, max: 1000, window: 1s}
      # Shown to the customer; usage beyond it goes on.
      monthly: {type: quota, max: 50000000, period: month, mode: soft}

tenants:
  acme: {plan: free}
  globex: {plan: team, time_zone: Europe/Berlin, billing_day: 15}
  initech:
    plan: enterprise
    limits:
      burst: {type: token_bucket, max: 5000, window: 1s, note: Negotiated}
