"""ASGI middleware that checks each request, bounds its work, and reports what was served."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Mapping, MutableMapping
from typing import Any
from urllib.parse import quote

from .client import AsyncClient
from .errors import Refused, Unavailable
from .meter import Meter, OnUnavailable
from .schema import CheckRequest, Decision

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


def identify(scope: Scope) -> CheckRequest:
    """Takes a key from X-Api-Key, or a key or a JWT from `Authorization: Bearer`, and the peer's address."""
    headers = dict(scope["headers"])
    scheme, _, bearer = headers.get(b"authorization", b"").partition(b" ")
    secret = (headers.get(b"x-api-key") or (bearer if scheme.lower() == b"bearer" else b"")).decode("latin-1")
    address = (scope.get("client") or [""])[0]
    caller: CheckRequest = {"ip": address} if "." in address or ":" in address else {}
    if secret.startswith("eyJ") and secret.count(".") == 2:
        caller["jwt"] = secret
    elif secret:
        caller["key"] = secret
    return caller


class Middleware:
    """Checks each request by its method and path, except those to a path in `skip`.

    The handler of such a path can check for itself, with the request's `Meter`. With `on_unavailable="allow"`,
    requests pass unchecked and unbilled while the enforcer cannot be reached.
    """

    def __init__(
        self,
        app: App,
        client: AsyncClient | None = None,
        *,
        skip: Collection[str] = (),
        identify: Callable[[Scope], CheckRequest] = identify,
        on_unavailable: OnUnavailable = "deny",
    ) -> None:
        self._app, self._client, self._skip = app, client or AsyncClient(), skip
        self._identify, self._on_unavailable = identify, on_unavailable

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        response = _Response(scope, send)
        proof = dict(scope["headers"]).get(b"kontingent-proof", b"").decode("latin-1")
        caller: CheckRequest = {"proof": proof} if proof else {}
        meter = Meter(self._client, caller | self._identify(scope), self._on_unavailable, response.admit)
        scope.setdefault("state", {})["kontingent"] = meter

        async def finish(is_whole: bool) -> None:
            await asyncio.shield(meter.finish(response.status, response.quantity, response.items, is_whole))

        async def send_and_watch(message: Message) -> None:
            await response.send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                # The app may go on with background tasks, which are no part of the response.
                if not response.time_limit.expired():
                    response.time_limit.reschedule(None)
                await finish(is_whole=True)

        try:
            async with response.time_limit:
                if scope["path"] not in self._skip:
                    path = scope.get("raw_path", b"").decode("latin-1") or quote(scope["path"])
                    host = dict(scope["headers"]).get(b"host", b"").decode("latin-1")
                    await meter.check(method=scope.get("method", "GET"), host=host, path=path)
                await self._app(scope, receive, send_and_watch)
        except Refused as refusal:
            decision = refusal.decision
            problem: dict[str, object] = {
                "code": decision["code"],
                "violated-policies": decision["violated"],
                "request_id": decision["request_id"],
            }
            if "challenge" in decision:
                problem["challenge"] = decision["challenge"]
            await response.fail(decision["status"], problem, decision["headers"])
        except Unavailable:
            await response.fail(503, {"code": "unavailable"}, {"Retry-After": "1"})
        except Exception:
            if not response.time_limit.expired():
                response.status = response.status or 500
                raise
            await response.fail(504, {"code": "max_duration_exceeded"}, {})
        finally:
            await finish(is_whole=response.status == 101)


class _Response:
    """Stands between the app and the server."""

    def __init__(self, scope: Scope, send: Send) -> None:
        self.status: int | None = None
        self.quantity: str | None = None
        self.items: str | None = None
        self.time_limit = asyncio.timeout(None)
        self._is_websocket, self._send = scope["type"] == "websocket", send
        self._headers: Mapping[str, Any] = {}
        self._bytes_left: int | None = None

    def admit(self, decision: Decision) -> None:
        self._headers, self._bytes_left = decision["headers"], decision["max_response_bytes"]
        if decision["max_duration_ms"]:
            self.time_limit.reschedule(asyncio.get_running_loop().time() + decision["max_duration_ms"] / 1000)

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            message = self._start(message)
        elif message["type"] == "websocket.accept":
            self.status = 101
        elif message["type"] == "http.response.body" and self._bytes_left is not None:
            body = message.get("body", b"")
            if len(body) > self._bytes_left:
                await self._send({**message, "body": body[: self._bytes_left], "more_body": True})
                # The app is cancelled, as it is when its time is up.
                self._bytes_left = 0
                self.time_limit.reschedule(0)
                await asyncio.Future()
            self._bytes_left -= len(body)
        await self._send(message)

    def _start(self, message: Message) -> Message:
        self.status, headers = message["status"], _encode(self._headers)
        for name, value in message.get("headers", ()):
            if name.lower() == b"kontingent-quantity":
                self.quantity = ", ".join(filter(None, [self.quantity, value.decode("latin-1")]))
            elif name.lower() == b"kontingent-items":
                self.items = ", ".join(filter(None, [self.items, value.decode("latin-1")]))
            else:
                headers.append((name, value))
        return {**message, "headers": headers}

    async def fail(self, status: int, problem: dict[str, Any], headers: Mapping[str, Any]) -> None:
        """Answers with a problem document. A response that has begun is left unfinished, so the server cuts it off."""
        if self.status:
            return
        self.status = status
        if self._is_websocket:
            return await self._send({"type": "websocket.close", "code": 1008, "reason": problem["code"]})
        headers = {**headers, "Content-Type": "application/problem+json", "Cache-Control": "no-store"}
        await self._send({"type": "http.response.start", "status": status, "headers": _encode(headers)})
        body = json.dumps({"type": "about:blank", "status": status, **problem}).encode()
        await self._send({"type": "http.response.body", "body": body})


def _encode(headers: Mapping[str, Any]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode(), value.encode()) for name, value in headers.items()]
