"""Makes an actor's process as easy to debug as its program: its log, its prints and pdb."""

import functools
import os
import sys

from baton._arrays.after_import import after_import
from baton._debugging import log_records

_VARIABLE = "BATON_LOG_SETTINGS"

# In a spawned process: the path of its program's settings, or "" if that takes no records.
_inherited: str | None = None


def _forget_parent() -> None:
    global _inherited
    _inherited = _inherited or None


os.register_at_fork(after_in_child=_forget_parent)


def child_environment() -> dict[str, str]:
    """What a new process needs in order to log through this program's handlers."""
    from baton._debugging import log_settings

    return {_VARIABLE: log_settings.publish() if _inherited is None else _inherited}


def begin_imports(is_template: bool) -> None:
    """Before a process runs the modules of its Python parent, and so their set-up of logging."""
    from baton._debugging import log_forwarding

    if path := os.environ.get(_VARIABLE):
        log_forwarding.begin_imports(holds_records=is_template)
        log_forwarding.start(path)


def end_imports() -> None:
    from baton._debugging import log_forwarding

    log_forwarding.end_imports()


def take_log_line(line: str) -> None:
    if _inherited:  # An actor's fork gets the lines of the actors that it has spawned.
        from baton._debugging import log_forwarding

        if log_forwarding.send_without_link([line]):
            return
    log_records.take_line(line)


def finish_log() -> None:
    """After the node has ended: waits for the records that have come without a link."""
    if log_settings := sys.modules.get("baton._debugging.log_settings"):
        log_settings.stop_reading()


def set_up_process() -> None:
    """Called once in an actor's own process, which has its node by then."""
    from baton._debugging import log_forwarding, log_settings, output, prompt

    global _inherited
    _inherited = os.environ.pop(_VARIABLE, "")
    output.keep_through_a_kill()
    if _inherited:
        log_forwarding.start(_inherited)
        log_forwarding.adopt()
    prompt.serve_process(log_settings.owner_of(_inherited) if _inherited else os.getppid())
    prepare_pdb()


@functools.cache
def prepare_pdb() -> None:
    """For a process that has an actor."""
    from baton._debugging import prompt

    after_import("pdb", prompt.adapt)
