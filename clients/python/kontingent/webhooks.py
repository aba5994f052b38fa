"""Verifies webhook deliveries."""

from collections.abc import Mapping
from typing import Any

from standardwebhooks import Webhook


def verify_webhook(secret: str, body: bytes | str, headers: Mapping[str, str]) -> dict[str, Any]:
    """Returns the event, or raises `standardwebhooks.WebhookVerificationError`. `body` must be as it was sent."""
    event: dict[str, Any] = Webhook(secret).verify(body, dict(headers))
    return event
