"""One request's check, and what has been served of it."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Literal, Unpack

from .client import AsyncClient, Quantities, as_items
from .errors import KontingentError, Refused, Unavailable
from .schema import CheckRequest, Decision

logger = logging.getLogger("kontingent")

OnUnavailable = Literal["deny", "allow"]


class Meter:
    """The middleware makes one for each request, and puts it into the request's state as `kontingent`."""

    def __init__(
        self,
        client: AsyncClient,
        caller: CheckRequest,
        on_unavailable: OnUnavailable,
        on_admission: Callable[[Decision], None],
    ) -> None:
        self.decision: Decision | None = None
        """None until the request is admitted, and if it was let through without the enforcer."""
        self._client, self._caller, self._on_unavailable, self._on_admission = (
            client,
            caller,
            on_unavailable,
            on_admission,
        )
        self._estimate: Quantities = {}
        self._served: Counter[str] = Counter()
        self._is_finished = False

    async def check(self, **request: Unpack[CheckRequest]) -> None:
        """Checks for the request's caller, and raises `Refused` if it may not go ahead."""
        if self.decision:
            raise RuntimeError("this request has been checked already; list its path in the middleware's `skip`")
        try:
            decision = await self._client.check(**(self._caller | request))
        except Unavailable:
            if self._on_unavailable == "deny":
                raise
            logger.warning("the enforcer is unavailable, so a request passes unchecked and unbilled")
            return
        if not decision["allowed"]:
            raise Refused(decision)
        self.decision = decision
        self._on_admission(decision)

    async def reserve(self, estimate: Quantities, duration: str = "10m") -> None:
        """Checks for the most that the request can take of each operation. It is settled when the response ends."""
        await self.check(items=as_items(estimate), reserve=duration)
        self._estimate = estimate

    def add(self, operation: str, quantity: int = 1) -> None:
        """Counts what has been served. Once anything is added, only that is billed, and not the estimate."""
        if not isinstance(quantity, int) or quantity < 0:
            raise ValueError(f"a quantity is a whole number from 0, not {quantity!r}")
        self._served[operation] += quantity

    async def finish(self, status: int | None, quantity: str | None, items: str | None, is_whole: bool) -> None:
        """Reports the outcome once, if it could change anything. `quantity` and `items` are the response's headers."""
        receipt = self.decision and self.decision["receipt"]
        if not self.decision or not receipt or self._is_finished:
            return
        self._is_finished = True
        if self._served or self._estimate and not (quantity or items):
            is_success = is_whole and status is not None and status < 400
            served = self._served or (self._estimate if is_success else dict.fromkeys(self._estimate, 0))
            quantity, items = None, ", ".join(f"{operation}={count}" for operation, count in served.items())
        if not (quantity or items) and {str(status), f"{str(status)[0]}xx"} & set(self.decision["report_unless"]):
            return
        try:
            await self._client.report(receipt=receipt, status=status, quantity=quantity, items=items)
        except KontingentError:
            logger.exception("an outcome could not be reported, so its request stands as it was admitted")
