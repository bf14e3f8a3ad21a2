"""Tells a misspelt name from a new one."""

import difflib
import re
from collections.abc import Iterable

_VARIANT = re.compile(r"\d+|_[a-z]$|^[a-z]_")  # as in `gain2` and `scale_x`


def meant(name: str, known: Iterable[str]) -> str:
    """The known name that this one is a slip for, or nothing."""
    slips = [other for other in known if other != name and _is_slip(name.lower(), other.lower())]
    return next(iter(difflib.get_close_matches(name, slips, n=1, cutoff=0)), "")


def _is_slip(typed: str, known: str) -> bool:
    if typed == known:
        return len(typed) > 1
    if _VARIANT.sub("", typed) == _VARIANT.sub("", known) or min(len(typed), len(known)) < 3:
        return False
    matcher = difflib.SequenceMatcher(None, typed, known)
    changes = [(typed[a:b], known[c:d]) for kind, a, b, c, d in matcher.get_opcodes() if kind != "equal"]
    wrong, right = map("".join, zip(*changes, strict=True))
    if len(wrong) == len(right) == 1 and wrong != right:  # in a short name, or as in `xmin`, that makes another word
        return len(typed) > 3 and len(changes) == 1 and not {wrong, right} <= set("uvwxyz")
    return max(len(wrong), len(right)) == 1 or matcher.ratio() > 0.85  # one letter is added, left out or moved
