"""Replacing parts of some code, which leaves the rest of its text as it was typed."""

import ast
from collections.abc import Mapping


def spliced(code: str, texts: Mapping[ast.expr | ast.stmt, str]) -> str:
    """The code with a text in place of each of some of its nodes, which must not overlap."""
    data = code.encode(errors="surrogatepass")  # Python counts in bytes
    starts = [0]
    for line in data.split(b"\n"):
        starts.append(starts[-1] + len(line) + 1)
    for node in sorted(texts, key=lambda node: (node.lineno, node.col_offset), reverse=True):
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
        data = data[:start] + texts[node].encode(errors="surrogatepass") + data[end:]
    return data.decode(errors="surrogatepass")
