"""The versions of PyTorch that Baton works with."""

import re
from typing import Any

from baton._errors import UnsupportedError

OLDEST = (2, 6)


def release_of(version: str) -> tuple[int, ...]:
    """(2, 6) for "2.6.1+cpu", and for "2.6.0a0", as vendors' builds are named."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def is_supported(version: str) -> bool:
    return release_of(version) >= OLDEST


def check(version: str) -> None:
    if not is_supported(version):
        oldest = ".".join(map(str, OLDEST))
        raise UnsupportedError(
            f"Baton needs PyTorch {oldest} or later, and this is PyTorch {version}: upgrade it "
            f"with `pip install 'torch>={oldest}'`"
        )


def can_swap(torch: Any) -> bool:
    """Whether a storage can be given other memory, as from PyTorch 2.12."""
    return getattr(torch.UntypedStorage, "_swap_data_ptr_", None) is not None
