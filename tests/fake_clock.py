"""An event loop whose clock jumps to the next timer, so that a test of waiting is instant and always the same."""

import asyncio
import selectors


class _Selector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and no timer is set"
        self.now += timeout + 1e-9  # or rounding could leave a timer for ever about to fall due
        return super().select(0)


class FakeClockLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Selector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


class ManualClockLoop(asyncio.SelectorEventLoop):
    """Its clock moves only in `advance`, so no time limit passes while a thread is slow."""

    now = 0.0

    def time(self):
        return self.now

    async def advance(self, seconds):
        self.now += seconds
        for _ in range(50):  # until whatever fell due has run, and has set its next timer
            await asyncio.sleep(0)
