"""The request's `Meter`, as a FastAPI dependency. It needs the middleware."""

from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from .meter import Meter


async def get_meter(connection: HTTPConnection) -> Meter:
    meter: Meter = connection.state.kontingent
    return meter


Metered = Annotated[Meter, Depends(get_meter)]
