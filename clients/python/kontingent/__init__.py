"""A client and ASGI middleware for the Kontingent enforcer."""

from .client import AsyncClient, Client
from .errors import KontingentError, Refused, Unavailable
from .meter import Meter
from .middleware import Middleware
from .schema import CheckRequest, Decision
from .webhooks import verify_webhook

__all__ = [
    "AsyncClient",
    "CheckRequest",
    "Client",
    "Decision",
    "KontingentError",
    "Meter",
    "Middleware",
    "Refused",
    "Unavailable",
    "verify_webhook",
]
