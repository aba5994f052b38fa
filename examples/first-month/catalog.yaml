version: 1
operations:
  forecast: {routes: ["GET /forecast/{city}"]}
plans:
  hobby:
    limits:
      burst: {type: token_bucket, max: 3, window: 1m}
      monthly: {type: quota, max: 10000, period: month}
    pricing:
      currency: EUR
      fee: "31.00"
      charges:
        calls: {model: per_unit, price: "0.50"}
tenants:
  globex: {plan: hobby}
