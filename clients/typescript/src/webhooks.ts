import { Webhook } from "standardwebhooks";

export interface WebhookEvent {
  id: string;
  type: string;
  timestamp: string;
  data: Record<string, unknown>;
}

/** Returns the event, or throws a `WebhookVerificationError`. `body` must be as it was sent. */
export function verifyWebhook(secret: string, body: string, headers: Record<string, unknown>): WebhookEvent {
  return new Webhook(secret).verify(body, headers as Record<string, string>) as WebhookEvent;
}
