"""The error that a user can mend, and the wording that such errors share."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

ERROR_MARK = "causalgrid: "
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
NO_ACCESS = errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.EISDIR


class CausalgridError(ValueError):
    """A fault in a config, a file or a design. Its message says where, what, and what to do."""


class OpenQuestion(CausalgridError):
    """A column can be read in two ways, and only the user can say which is right."""


@contextmanager
def located(where: object) -> Iterator[None]:
    """Put `where` in front of the message of any user's error raised inside."""
    try:
        yield
    except CausalgridError as error:
        kind = OpenQuestion if isinstance(error, OpenQuestion) else CausalgridError
        raise kind(f"{where}: {error}") from None


@contextmanager
def machine_faults(path: object = None) -> Iterator[None]:
    """Turn a lack of memory, of disk space or of rights into a user's error."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*NO_ROOM, *NO_ACCESS):
            raise
        remedy = "Free some space, and give the same command to carry on."
        remedy = remedy if error.errno in NO_ROOM else "Check the path, and your rights there."
        where = f"{place}: " if (place := path or error.filename) else ""
        raise CausalgridError(f"{where}{os.strerror(error.errno)}. {remedy}") from None
    except Exception as error:
        # Libraries in C++, such as GEOS, pass that language's error on as text.
        if not (isinstance(error, MemoryError) or "std::bad_alloc" in str(error)):
            raise
        raise CausalgridError(
            "there is not enough memory. Allow more, or use fewer --cores, larger cells or a "
            "longer step."
        ) from None


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program on a user's error, with its message and no traceback."""
    try:
        with machine_faults():
            yield
    except CausalgridError as error:
        print(marked(error), file=sys.stderr, flush=True)
        raise SystemExit(1) from None


def marked(error: CausalgridError) -> str:
    return ERROR_MARK + str(error).replace("\n", "\n  ")


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first few items, for a message.

    >>> listing(range(5), most=3)
    '0, 1, 2 and 2 more'
    """
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(name: object, choices: Iterable[object]) -> str:
    """The nearest choice to a mistyped name, or else the choices.

    >>> suggestion("tretment", ["treatment", "outcome"])
    "Did you mean 'treatment'?"
    """
    known = {str(choice).lower(): str(choice) for choice in choices}
    near = get_close_matches(str(name).lower(), known, n=1)
    if near:
        return f"Did you mean {known[near[0]]!r}?"
    return f"Choose from: {listing(known.values())}." if known else "There are none."


def joined(items: Iterable[str]) -> str:
    """All the items, for a sentence.

    >>> joined(["rain", "roads", "slope"])
    'rain, roads and slope'
    """
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
