operations:
  search: {routes: ["GET /v1/search", "GET /v1/items/{id}"]}
  export: {routes: ["POST /v1/exports", "GET /v1/exports/{id}"], cost: 50}
  other: {routes: ["* /{*rest}"]}

# But for the tenants `spent` and `limited`, no limit ever refuses.
plans:
  usual:
    limits: &usual
      burst: {type: token_bucket, max: 10000000, window: 1s}
      daily: {type: quota, max: 100000000000, period: day}
      monthly: {type: quota, max: 1000000000000, period: month}
    pricing:
      currency: EUR
      fee: "49.00"
      charges:
        usage: {model: graduated, tiers: [{up_to: 10000, price: "0"}, {price: "0.002"}]}
  windows:
    limits:
      <<: *usual
      leaky: {type: leaky_bucket, max: 10000000, window: 1s, max_delay: 1s, mode: soft}
      fixed: {type: fixed_window, max: 10000000, window: 1s}
      sliding: {type: sliding_window, max: 10000000, window: 1s}
      log: {type: sliding_log, max: 10000, window: 10ms}
  spent:
    limits:
      <<: *usual
      daily: {type: quota, max: 0, period: day}

tenants:
  limited: {plan: usual, limits: {daily: {type: quota, max: 100, period: day, per: key}}}
  windows: {plan: windows}
  spent: {plan: spent}
