displayName: Kontingent outcomes
type: middleware
import: kontingent/outcomes
summary: Reports what became of each admitted request.
testData:
  address: http://127.0.0.1:7400/v1/outcomes
