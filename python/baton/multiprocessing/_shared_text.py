"""A line of text in shared memory."""

from __future__ import annotations

from baton import _core


class SharedText:
    """Empty at first. Its writers need a lock."""

    SIZE = 128

    def __init__(self, region: _core.Region, offset: int) -> None:
        self._region = region
        self._bytes = region.create_memoryview()[offset : offset + self.SIZE]

    def get(self) -> str:
        return self._bytes.tobytes().rstrip(b"\0").decode(errors="replace")

    def set(self, text: str) -> None:
        self._bytes[:] = text.encode()[: self.SIZE].ljust(self.SIZE, b"\0")
