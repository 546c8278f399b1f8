"""The one retry policy for commits, which a table sets with Iceberg's `commit.retry.*` properties."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, stop_before_delay, wait_random_exponential

from icelift.core.errors import LostRaceError

_LARGEST = 2**31 - 1  # Iceberg reads each as a Java int


@dataclass(frozen=True)
class RetryPolicy:
    """How often and how long a commit that lost a race is tried again. The defaults are Iceberg's."""

    num_retries: int = 4
    min_wait_ms: int = 100
    max_wait_ms: int = 60_000
    total_timeout_ms: int = 1_800_000

    @classmethod
    def of(cls, properties: Mapping[str, str]) -> Self:
        """A bad value gets the default, since an error would also stop the commit that mends it, and a rollback."""

        def setting(name: str, default: int) -> int:
            try:
                value = int(properties.get(f"commit.retry.{name}", default))
            except ValueError:
                return default
            return value if 0 <= value <= _LARGEST else default

        return cls(
            setting("num-retries", cls.num_retries),
            setting("min-wait-ms", cls.min_wait_ms),
            setting("max-wait-ms", cls.max_wait_ms),
            setting("total-timeout-ms", cls.total_timeout_ms),
        )

    def attempts(self) -> Retrying:
        """Each wait is drawn from the shortest up to a bound that doubles, so that two losers do not meet again.

        Only a lost race is tried again. After an unknown outcome, a second try could double the rows.
        """
        longest = self.max_wait_ms / 1000
        shortest = min(self.min_wait_ms / 1000, longest)
        return Retrying(
            retry=retry_if_exception_type(LostRaceError),
            stop=stop_after_attempt(1 + self.num_retries) | stop_before_delay(self.total_timeout_ms / 1000),
            wait=wait_random_exponential(multiplier=2 * shortest, min=shortest, max=longest),
            reraise=True,
        )
