# A model API: requests and tokens a minute, and a monthly budget that is settled afterwards.
#
# Check with an estimate:  {"items": [{"operation": "completion"},
#                                     {"operation": "input-tokens", "quantity": 1200},
#                                     {"operation": "output-tokens", "quantity": 4096}]}
# Then settle the reservation with the same items, and the real quantities.
version: 1

operations:
  completion: {cost: 0, reserve: 5m}
  input-tokens: {requests: 0, cost: 1, max_quantity: 200000}
  output-tokens: {requests: 0, cost: 4, max_quantity: 32000}

plans:
  build:
    limits:
      requests: {type: sliding_window, max: 60, window: 1m}
      tokens:
        type: token_bucket
        max: 250000
        window: 1m
        counts: quantity
        operations: [input-tokens, output-tokens]
      streams: {type: concurrency, max: 10, operations: [completion]}
      budget: {type: quota, max: 10000000, period: month}

tenants:
  acme: {plan: build}
