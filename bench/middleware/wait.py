"""Prints the median microseconds of a request through the middleware, and of a bare call to the enforcer."""

import asyncio
import os
import statistics
import time

import httpx

from kontingent import Middleware
from kontingent.middleware import Message, Receive, Scope, Send


async def app(_scope: Scope, _receive: Receive, send: Send) -> None:
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})


async def send(message: Message) -> None:
    assert message.get("status", 200) == 200


async def main() -> None:
    key, middleware = os.environ["KEY"], Middleware(app)
    scope = {"type": "http", "method": "GET", "path": "/v1/search", "headers": [(b"x-api-key", key.encode())]}
    headers = {"Authorization": f"Bearer {os.environ['KONTINGENT_TOKEN']}"}
    bare = httpx.AsyncClient(base_url=os.environ["KONTINGENT_URL"], headers=headers, trust_env=False)
    times: tuple[list[float], list[float]] = ([], [])
    for turn in range(4000):
        began = time.perf_counter()
        if turn % 2:
            (await bare.post("/v1/check", json={"key": key, "method": "GET", "path": "/v1/search"})).json()
        else:
            await middleware(dict(scope), asyncio.Future, send)
        times[turn % 2].append((time.perf_counter() - began) * 1e6)
    print(*map(statistics.median, times))


asyncio.run(main())
