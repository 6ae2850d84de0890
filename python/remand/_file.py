"""PDFs for a model to read."""

from __future__ import annotations

import json
import os

from . import _native
from ._errors import Invalid

File = str | bytes | os.PathLike[str]


def document(source: File) -> object:
    """A PDF for the native module. A string is never read as a path, since it may have come from a user."""
    if isinstance(source, os.PathLike):
        with open(source, "rb") as file:
            return json.loads(_native.document(os.path.basename(source), file.read()))
    if isinstance(source, bytes | bytearray | memoryview):
        return json.loads(_native.document("document.pdf", bytes(source)))
    if isinstance(source, str) and source.startswith(("https://", "http://", "data:application/pdf")):
        return json.loads(_native.document(source, None))
    raise Invalid(f"{source!r:.80} is not a file; give a pathlib.Path, bytes or a URL")
