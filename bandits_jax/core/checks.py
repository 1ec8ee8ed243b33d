"""Checks on the numbers and names that users pass in."""

import difflib
import math
import numbers
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any

import numpy as np

__all__ = ["check_flag", "check_integer", "check_real", "listed", "unknown"]

_FLOAT32 = np.finfo(np.float32)


def check_real(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> float:
    """Return `value` as a float, or raise a ValueError that names it and the rule it breaks."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError(f"{name} must be a number, not {value!r}")
    number: Any = value
    rules = {
        f"above {above:,}": number <= above,
        f"at least {at_least:,}": number < at_least,
        f"at most {at_most:,}": number > at_most,
        "a finite number within float32's range": not (
            number == 0 or float(_FLOAT32.tiny) <= abs(number) <= float(_FLOAT32.max)
        ),
    }
    for rule, broken in rules.items():
        if broken:
            raise ValueError(f"{name} must be {rule}, not {value}")
    return float(number)


def check_integer(name: str, value: Any, **bounds: float) -> int:
    """Like `check_real`, for whole numbers; by default they must fit in 32 bits."""
    if not check_real(name, value, **{"at_most": 2**31 - 1, **bounds}).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """Return `value` as a bool. Text such as "no" would otherwise count as true."""
    if not (isinstance(value, numbers.Integral | np.bool_) and value in (0, 1)):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def listed(names: Collection[Any], most: int) -> str:
    """The first `most` names, and how many more there are.

    Example:
        >>> listed(range(5), 2)
        '0, 1 and 3 more'
    """
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(str, islice(names, most))) + more or "none"


def unknown(kind: str, name: str, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among `known`, with the nearest one."""
    known = list(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    choices = f"choose from {listed(known, 40)}" if known else "there are none"
    return ValueError(f"unknown {kind} {name!r}{hint}; {choices}")
