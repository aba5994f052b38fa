displayName: RateLimit fields
summary: Moves headers from the request to the response
type: middleware
import: kontingent/ratelimitfields
testData:
  names: [RateLimit]
