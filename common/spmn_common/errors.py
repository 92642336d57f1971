"""Errors that are the user's to fix. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_NAMES_LISTED = 12


class InputError(ValueError):
    """A name, file, setting or value that cannot be used. The message names the cause."""


class TooLargeError(InputError):
    """A request past one of the stated size limits."""


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the likely spelling."""
    names = [str(each) for each in known]
    spellings = {each.casefold(): each for each in names}
    close = difflib.get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.65)
    if close:
        hint = f"Did you mean '{spellings[close[0]]}'?"
    elif len(names) > _MOST_NAMES_LISTED:
        hint = f"There are {len(names)}, such as: {', '.join(names[:_MOST_NAMES_LISTED])}."
    else:
        hint = f"There are: {', '.join(names) or 'none'}."
    return InputError(f"Unknown {kind} '{name}'. {hint}")


def listing(items: Iterable[object]) -> str:
    """The first few items, and how many more there are."""
    names = [str(each) for each in items]
    more = len(names) - _MOST_NAMES_LISTED
    return ", ".join(names[:_MOST_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def require_at_least(minimum: int, **values: float) -> None:
    """Refuse any of the named settings that is below `minimum`."""
    for name, value in values.items():
        if not value >= minimum:
            raise InputError(f"{name} must be at least {minimum}, not {value}.")


def require_at_most(maximum: int, **values: float) -> None:
    """Refuse any of the named settings that is past its limit."""
    for name, value in values.items():
        if value > maximum:
            raise TooLargeError(f"{name} may be at most {maximum:,}, not {value:,}.")


@contextmanager
def plain_interrupts() -> Iterator[None]:
    """Ctrl-C during a kernel, or the import of an extension, may come wrapped in another error."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__
        while isinstance(cause, Exception):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise
