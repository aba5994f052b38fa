version: 1

operations:
  search: {routes: ["GET /v1/search"]}
  lookup: {routes: ["GET /v1/items/{id}"], on_outage: allow}
  enrich: {routes: ["POST /v1/enrich"], cost: 5}
  export: {routes: ["POST /v1/exports"], cost: 50}
  other: {routes: ["* /{*rest}"]}

plans:
  free:
    operations: [search, lookup, other]
    limits:
      burst: {type: token_bucket, max: 5, window: 1m}
      daily: {type: quota, max: 100, period: day}
  starter:
    limits:
      burst: {type: token_bucket, max: 10, window: 1s, burst: 20}
      daily: {type: quota, max: 10000, period: day}
      monthly: {type: quota, max: 100000, period: month, alert_at: [80, 100]}
    pricing: {currency: EUR, fee: "49.00", prorate: true}
  pro:
    limits:
      burst: {type: token_bucket, max: 50, window: 1s, burst: 100}
      daily: {type: quota, max: 100000, period: day}
      monthly: {type: quota, max: 1000000, period: month, alert_at: [80, 100]}
    pricing:
      currency: EUR
      fee: "199.00"
      prorate: true
      charges:
        usage:
          model: graduated
          tiers: [{up_to: 250000, price: "0"}, {up_to: 750000, price: "0.0008"}, {price: "0.0005"}]
  scale:
    limits:
      burst: {type: token_bucket, max: 500, window: 1s, burst: 1000}
      monthly: {type: quota, max: 5000000, period: month, mode: soft}
      per-user: {type: sliding_window, max: 600, window: 1m, per: user, mode: shadow, note: On trial}
    pricing:
      currency: EUR
      minimum: "900.00"
      charges:
        usage: {model: volume, tiers: [{up_to: 3000000, price: "0.0005"}, {price: "0.0004"}]}
  trial:
    ends: {after: 14d, then: free}
    limits:
      total: {type: quota, max: 20000, period: lifetime}

guards:
  anonymous: {type: token_bucket, max: 20, window: 1m, per: ip}

tenants:
  acme: {plan: free, display_name: Acme}
