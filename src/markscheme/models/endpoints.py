"""The endpoints of one command, and the retriers and throttles that they share."""

from pathlib import Path

from markscheme.models.endpoint import Endpoint
from markscheme.models.model import Model
from markscheme.models.retry import Retrier
from markscheme.models.throttle import Throttle
from markscheme.usercode import FunctionRunner


class Endpoints:
    """One endpoint for each model's settings, one retrier for each model, and one throttle for each server."""

    def __init__(self, root: Path, functions: FunctionRunner, concurrency: int) -> None:
        self._root, self._functions, self._concurrency = root, functions, concurrency
        self._throttles: dict[str | None, Throttle] = {}
        self._retriers: dict[tuple[str | None, str], Retrier] = {}
        self._known: dict[int, tuple[Model, Endpoint]] = {}
        self.all: dict[str, Endpoint] = {}
        self._connected = False

    def retrier(self, server: str | None, model: str = "") -> Retrier:
        """One model can be down while its server answers for another."""
        if (server, model) not in self._retriers:
            throttle = self._throttles.setdefault(server, Throttle(self._concurrency))
            self._retriers[server, model] = Retrier(throttle)
        return self._retriers[server, model]

    def of(self, model: Model) -> Endpoint:
        if id(model) not in self._known:
            settings = model.model_dump_json(include=set(Model.model_fields))
            if settings not in self.all:
                self.all[settings] = Endpoint(model, self._root, self._functions, self.retrier(model.url(), model.name))
            if len(self._known) > 1000:  # cases may each bring a judge of their own
                self._known.clear()
            self._known[id(model)] = model, self.all[settings]
        return self._known[id(model)][1]

    def connect(self) -> None:
        """Do every slow import before the first call, or the imports would count as some call's latency."""
        if not self._connected:
            self._connected = True
            for endpoint in self.all.values():
                endpoint.connect()

    async def close(self) -> None:
        for endpoint in self.all.values():
            await endpoint.close()
