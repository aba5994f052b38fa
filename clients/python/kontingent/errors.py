"""What the client and the middleware raise."""

from typing import Any

from .schema import Decision


class KontingentError(Exception):
    """The enforcer has turned a call down, as for a wrong token. `problem` is its problem document."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(f"{problem.get('code')}: {problem.get('detail') or problem.get('title')}")
        self.problem = problem


class Unavailable(KontingentError):
    """No attempt got an answer. The call may have been recorded all the same."""

    def __init__(self) -> None:
        super().__init__({"title": "The request cannot be decided right now", "status": 503, "code": "unavailable"})


class Refused(Exception):
    """Raised by `Meter.check`. The middleware turns it into the answer."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision["code"])
        self.decision = decision
