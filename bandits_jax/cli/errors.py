"""Which exceptions are the user's to fix, and how they read."""

import re
import traceback

__all__ = ["USER_MODULE_PREFIX", "explain", "printable"]

USER_MODULE_PREFIX = "bandits_jax_user_"


def printable(text: str) -> str:
    """`text` with its control characters spelt out, so that a terminal does not obey them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def explain(error: Exception) -> str | None:
    """A message for an error in the input or in a user's own agent; None for a fault of ours."""
    own = [
        f"{frame.f_code.co_filename}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(USER_MODULE_PREFIX)
    ]
    if own:
        return f"{own[-1]}: {type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    if isinstance(error, MemoryError) or str(error).startswith("RESOURCE_EXHAUSTED"):
        return "out of memory; use fewer or smaller agents, fewer trials or arms, or less data"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, ValueError | TypeError | OSError) else None
