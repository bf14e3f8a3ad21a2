"""A progress bar for long loops, in a notebook."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta

_QUIET_SECONDS = 1.0  # a shorter loop shows no bar
_REFRESH_SECONDS = 0.25


def counted(count: int, unit: str, remark: Callable[[], str] = str) -> Iterable[int]:
    """`range(count)`. In a notebook, a slow loop over it shows a bar until it ends, with `remark()` beside it."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    return _with_bar(count, unit, remark) if hasattr(shell, "kernel") else range(count)


def _with_bar(count: int, unit: str, remark: Callable[[], str]) -> Iterator[int]:
    import html

    from IPython.display import DisplayHandle

    bar, is_shown, began = DisplayHandle(), False, time.monotonic()
    due = began + _QUIET_SECONDS
    try:
        for done in range(1, count + 1):
            yield done - 1
            if (now := time.monotonic()) >= due:
                left = timedelta(seconds=round((now - began) * (count - done) / done))
                text = ", ".join(filter(None, [f"{unit} {done:,}", remark(), f"{left} left"]))
                markup = f'<progress value="{done}" max="{count}"></progress> {html.escape(text)}'
                (bar.update if is_shown else bar.display)({"text/html": markup, "text/plain": text}, raw=True)
                is_shown, due = True, now + _REFRESH_SECONDS
    finally:
        if is_shown:
            bar.update({"text/html": "", "text/plain": ""}, raw=True)
