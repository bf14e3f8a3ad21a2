"""Names as users type them."""

from kernelgraph.model.editing.edits import name_from


def typed_name(text: str) -> str:
    """Puts _ for spaces and punctuation. Text with no letter stays as it is, to be refused."""
    return name_from(text) if any(map(str.isalpha, text)) else text
