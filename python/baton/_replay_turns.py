"""How a coroutine takes a call to a replay to its end."""

from typing import Any

from baton import _core
from baton._async_waits import until_ready


async def finish_async(turns: _core.Turns) -> Any:
    try:
        while True:
            await until_ready(turns.awaited())
            if (result := turns.advance()) is not None:
                return result
    except BaseException:
        turns.abandon()
        raise
