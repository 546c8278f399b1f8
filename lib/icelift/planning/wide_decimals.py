"""Decimals of more than 38 digits, such as BigQuery's BIGNUMERIC. The table gets 38 that hold their values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import or_

from icelift.core.columns import MAX_PRECISION, Column, Path
from icelift.formats.footer import Digits
from icelift.planning.footer_survey import LayoutUse
from icelift.readers.carrier_types import is_too_wide

_WHOLE_DIGITS = 20  # the fewest that a declared scale must leave for later files
_USUAL_SCALES = (9, 18)  # 9 is that of BigQuery's NUMERIC


def narrowed(column: Column, keys: Path, uses: Iterable[LayoutUse]) -> Column:
    """Values that no 38 digits hold are left for the audit to name."""
    if not is_too_wide(column):
        return column
    whole, fraction = reduce(or_, (use.digits.get(keys, Digits()) for use in uses), Digits())
    if fraction <= column.scale <= MAX_PRECISION - max(whole, _WHOLE_DIGITS):
        return replace(column, precision=MAX_PRECISION)
    usual = next((scale for scale in _USUAL_SCALES if scale >= fraction), fraction)
    scale = min(MAX_PRECISION, max(fraction, min(usual, MAX_PRECISION - whole)))
    return replace(column, precision=MAX_PRECISION, scale=scale)
