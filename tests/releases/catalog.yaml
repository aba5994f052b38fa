# Made up, for the installation that each release is recorded with.
operations:
  search: {routes: ["GET /v1/search"]}
  export: {routes: ["POST /v1/exports"], cost: 5}
  job: {reserve: 1d}
plans:
  free:
    limits:
      monthly: {type: quota, max: 100, period: month}
  team:
    limits:
      burst: {type: token_bucket, max: 1000, window: 1h}
      monthly: {type: quota, max: 50000, period: month, alert_at: [10]}
      ceiling: {type: quota, max: 80000, period: month}
      each: {type: quota, max: 30000, period: day, per: user}
      jobs: {type: concurrency, max: 2, operations: [job]}
    pricing:
      currency: EUR
      fee: "49.00"
      charges:
        usage: {model: package, price: "50", size: 10000}
  yearly:
    pricing:
      currency: USD
      fee: "1200"
      fee_every: year
      minimum: "150"
      charges:
        usage: {model: graduated, tiers: [{up_to: 10, price: "0"}, {price: "0.5", flat_fee: "3"}]}
  prepaid:
    limits:
      credit: {type: quota, max: 0, period: lifetime, operations: [search, job]}
guards:
  strangers: {type: token_bucket, max: 30, window: 1m, per: ip}
issuers:
  sso:
    issuer: https://sso.example.com
    audience: api
    algorithms: [EdDSA]
    tenant_claim: org
    public_key: "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEAU09ZvRdFrp8fHTBVDOWwxBiucpTIqKIN8Ze0l648iyc=\n-----END PUBLIC KEY-----\n"
tenants:
  acme: {plan: free, billing_reference: cus_1, stripe: invoice_items}
  globex: {plan: yearly, time_zone: Asia/Tokyo, billing_day: 15, metadata: {region: east}}
  initech: {plan: prepaid, billing_day: 20}
  umbrella: {plan: free, billing_day: 25}
  gone: {plan: team}
