"""The standard pool's calls, on workers whose deaths are noticed."""

from baton.multiprocessing._context import Pool

__all__ = ["Pool"]
