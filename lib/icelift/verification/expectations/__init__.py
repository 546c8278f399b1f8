"""Suites of Great Expectations, which is an optional extra and is imported only on use."""

from icelift.verification.expectations.generation import suite_from_profile
from icelift.verification.expectations.runner import run_suite
from icelift.verification.expectations.suite import Suite, parse_suite

__all__ = ["Suite", "parse_suite", "run_suite", "suite_from_profile"]
