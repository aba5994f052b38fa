version: 1

operations:
  search: {routes: ["GET /v1/search", "GET /v1/items/{id}"]}
  export: {routes: ["POST /v1/exports"], cost: 50}
  other: {routes: ["* /{*rest}"]}

plans:
  free:
    operations: [search, other]
    limits:
      burst: {type: token_bucket, max: 5, window: 1m}
      daily: {type: quota, max: 100, period: day}
  pro:
    limits:
      burst: {type: token_bucket, max: 50, window: 1s, burst: 100}
      monthly: {type: quota, max: 1000000, period: month}

tenants:
  acme: {plan: free, display_name: Acme (demo)}
  globex: {plan: pro, display_name: Globex (demo), time_zone: Europe/Berlin, billing_day: 15}
