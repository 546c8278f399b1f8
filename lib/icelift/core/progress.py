"""How long work tells its caller where it is."""

from typing import Protocol


class Progress(Protocol):
    def start(self, step: str) -> None:
        """A new step begins, which ends the one before it."""

    def advance(self, done: int, total: int | None) -> None:
        """The current step has finished `done` of `total` units. May be called from any thread."""


class Silent:
    def start(self, step: str) -> None:
        pass

    def advance(self, done: int, total: int | None) -> None:
        pass
