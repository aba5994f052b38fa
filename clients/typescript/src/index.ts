export { Client, KontingentError, Unavailable } from "./client.js";
export type { CheckRequest, ClientOptions, Decision, Outcome, Quantities, UsageEvent } from "./client.js";
export { Meter, Refused } from "./meter.js";
export type { MeterOptions } from "./meter.js";
export { verifyWebhook } from "./webhooks.js";
