"""Pictures for a model to look at."""

from __future__ import annotations

import binascii
import os

from ._errors import Invalid

_MAGIC = [(0, b"\x89PNG", "png"), (0, b"\xff\xd8\xff", "jpeg"), (0, b"GIF8", "gif"), (8, b"WEBP", "webp")]


class Image:
    """A picture, from a URL that the provider fetches, a `pathlib.Path`, or bytes. A tool may return one.

    A string is never read as a path, since it may have come from a user.
    """

    __slots__ = ("url",)
    url: str

    def __init__(self, source: Image | str | bytes | os.PathLike[str]) -> None:
        if isinstance(source, Image):
            self.url = source.url
        elif isinstance(source, os.PathLike):
            with open(source, "rb") as file:
                self.url = _data_url(file.read(), os.fspath(source))
        elif isinstance(source, bytes | bytearray | memoryview):
            self.url = _data_url(bytes(source), "this image")
        elif isinstance(source, str) and source.startswith(("https://", "http://", "data:")):
            self.url = source
        else:
            raise Invalid(f"{source!r:.80} is not an image; give a URL, a pathlib.Path or bytes")

    def __repr__(self) -> str:
        return f"Image({self.url[:60] + '...' * (len(self.url) > 60)!r})"


def _data_url(content: bytes, name: str) -> str:
    for offset, magic, kind in _MAGIC:
        if content.startswith(magic, offset):
            return f"data:image/{kind};base64,{binascii.b2a_base64(content, newline=False).decode()}"
    raise Invalid(f"{name} is not a PNG, JPEG, GIF or WebP picture; convert it to one")
