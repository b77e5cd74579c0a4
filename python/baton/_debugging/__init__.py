"""Makes an actor's process as easy to debug as its program: its log, its prints and pdb."""

import functools
import os

from baton._arrays.after_import import after_import

_VARIABLE = "BATON_LOG_SETTINGS"

# In a spawned process: the path of its program's settings, or "" if that takes no records.
_inherited: str | None = None


def _forget_parent() -> None:
    global _inherited
    _inherited = None


os.register_at_fork(after_in_child=_forget_parent)


def child_environment() -> dict[str, str]:
    """What a new process needs in order to log through this program's handlers."""
    from baton._debugging import log_settings

    return {_VARIABLE: log_settings.publish() if _inherited is None else _inherited}


def set_up_template() -> None:
    """Before a template's import, so that it sets up logging as it would in an actor's process."""
    from baton._debugging import log_forwarding

    if path := os.environ.get(_VARIABLE):
        log_forwarding.start(path, holds_records=True)


def set_up_process() -> None:
    """Called once in an actor's own process, which has its node by then."""
    from baton._debugging import log_forwarding, log_settings, output, prompt

    global _inherited
    _inherited = os.environ.pop(_VARIABLE, "")
    output.keep_through_a_kill()
    if _inherited:
        log_forwarding.start(_inherited)
    prompt.serve_process(log_settings.owner_of(_inherited) if _inherited else os.getppid())
    prepare_pdb()


@functools.cache
def prepare_pdb() -> None:
    """For a process that has an actor."""
    from baton._debugging import prompt

    after_import("pdb", prompt.adapt)
