"""Programs in a session of their own, for tests that send signals to all of one."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap

from support import PATIENCE, children, eventually, is_gone, python_environment


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


class Job:
    """Its two streams of output are joined."""

    def __init__(self, folder, source, *args):
        script = folder / "program.py"
        script.write_text(textwrap.dedent(source))
        self._log = folder / "output"
        with self._log.open("w") as log:
            self.root = subprocess.Popen(
                [sys.executable, "-u", script, *map(str, args)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=folder,
                env=python_environment(),
                start_new_session=True,
            )
        self.family = [self.root.pid]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in {*self.family, *descendants(self.root.pid)}:
            with contextlib.suppress(ProcessLookupError):
                if not is_gone(pid):
                    os.kill(pid, signal.SIGKILL)
        self.root.wait()

    @property
    def output(self):
        return self._log.read_text()

    def await_output(self, text, count=1):
        try:
            eventually(lambda: self.output.count(text) >= count, lambda: self.output)
        except AssertionError:
            self.__exit__()  # It may not have been entered yet.
            raise
        self.family += [pid for pid in descendants(self.root.pid) if pid not in self.family]

    def signal_group(self, number):
        os.killpg(self.root.pid, number)

    def signal_each(self, number, order=list):
        for pid in order(self.family):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def await_end(self):
        """Of every process. Gives the root's exit code."""
        eventually(lambda: all(map(is_gone, self.family)), lambda: self.output)
        return self.root.wait(PATIENCE)
