# A login that is slow to guess at, and from which a stranger cannot lock the owner out.
#
# Check {"operation": "login", "user": …, "ip": …} before looking at the password, and send the
# same to /v1/clear when it was right. If a refusal has a `challenge`, let ALTCHA's widget or
# library solve it, and check again with the result as `proof`.
version: 1

operations:
  login: {routes: ["POST /login"], public: true}

guards:
  # One address, whatever names it tries.
  address: {type: token_bucket, max: 30, window: 1m, per: ip}
  # One name from one address: three tries, then 1s, 2s, 4s, …
  guesses: {type: backoff, free_attempts: 3, delay: 1s, max_delay: 15m, per: [user, ip], operations: [login]}
  # One name from many addresses: work for each further try, which the owner's browser can do.
  captcha:
    {type: sliding_log, max: 10, window: 1h, per: user, operations: [login], mode: challenge, proof_of_work: {difficulty: 100000}}
  capacity: {type: token_bucket, max: 500, window: 1s, per: service}
