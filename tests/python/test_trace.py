"""`baton trace`, and the methods in `baton top`. Both are shown only this process's tree."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually

import baton

COMMAND = Path(baton.__file__).parent / "_bin" / "baton"

pytestmark = pytest.mark.skipif(not COMMAND.exists(), reason="baton_cli has not been built")


class Worker(baton.Actor):
    def pid(self, _gift=None):
        return os.getpid()

    def relay(self, other):
        return other.pid.ask().get()

    def call_at(self, address):
        baton.lookup(address, "served", timeout=PATIENCE).nap.ask(0).get()

    def outlive(self, other):
        baton.join(other)

    def nap(self, seconds):
        time.sleep(seconds)

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Crowd(baton.Actor):
    """Each call goes on once three have begun."""

    def __init__(self):
        self.barrier, self.tasks, self.all_here = threading.Barrier(3), 0, asyncio.Event()

    def on_threads(self, other):
        self.barrier.wait(PATIENCE)
        other.nap.ask(0.005).get()

    async def as_tasks(self, other):
        self.tasks += 1
        if self.tasks == 3:
            self.all_here.set()
        await self.all_here.wait()
        await other.nap.ask(0.005)

    def count(self, items):
        yield from range(items)


def here(name, cls=Worker, *args, **options):
    return baton.spawn(
        cls, *args, options=baton.SpawnOptions(name=name, own_process=False, **options)
    )


def command(*words):
    return [COMMAND, *map(str, words), "--pid", str(os.getpid()), "--timeout", str(PATIENCE)]


def mailbox_in(line, name):
    [found] = [one for one in json.loads(line)["mailboxes"] if one["name"] == name]
    return found


def ps_of(name):
    return mailbox_in(subprocess.check_output(command("ps", "--json", "-i0")), name)


def is_recorded():
    return "baton-trace" in Path("/proc/self/maps").read_text()


@contextlib.contextmanager
def recording(path, *words):
    """Gives the command once it records, and ends it as Ctrl-C would."""
    words = command("trace", "-o", path, "-d", 10 * PATIENCE, *words)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Recording")
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.said = process.stderr.read()


def fields_of(message):
    """Of a message of Protocol Buffers: the values of each field, by its number."""
    found, stream = defaultdict(list), iter(message)

    def varint(byte):
        return byte if byte < 128 else byte - 128 + (varint(next(stream)) << 7)

    for first in stream:
        number, kind = divmod(varint(first), 8)
        value = 8 if kind == 1 else varint(next(stream))
        found[number].append(value if kind == 0 else bytes(next(stream) for _ in range(value)))
    return found


@dataclass
class Slice:
    name: str
    track: str
    pid: int
    begin: int
    end: int
    flow: list
    arguments: dict
    inside: list = field(default_factory=list)


def slices_in(path):
    """As Perfetto reads them: an end closes the latest slice of its lane that is open."""
    lanes, open_on, times, slices = {}, defaultdict(list), defaultdict(int), []
    for packet in map(fields_of, fields_of(path.read_bytes())[1]):
        for track in map(fields_of, packet[60]):
            pid = fields_of(track[3][0])[1][0] if track[3] else track[5] and lanes[track[5][0]][1]
            lanes[track[1][0]] = (b"".join(track[2]).decode(), pid)
        for event in map(fields_of, packet[11]):
            [at], [lane], [kind] = packet[8], event[11], event[9]
            assert at >= times[lane]
            times[lane] = at
            if kind == 2:
                open_on[lane].pop().end = at
                continue
            arguments = {
                one[10][0].decode(): (one[2] + one[3])[0] for one in map(fields_of, event[4])
            }
            slices.append(Slice(event[23][0].decode(), *lanes[lane], at, at, event[47], arguments))
            if open_on[lane]:
                open_on[lane][-1].inside.append(slices[-1].name)
            if kind == 1:
                open_on[lane].append(slices[-1])
    assert not any(open_on.values())
    return sorted(slices, key=lambda one: one.begin)


def named(slices, name):
    return [one for one in slices if one.name == name]


def flow_through(slices, member):
    return [one.name for one in slices if member.flow and one.flow == member.flow]


def test_timeline_follows_a_program_across_its_processes(tmp_path):
    odd, escaped = 'o"d\nd\x1b', r'o"d\nd\x1b'
    far = baton.spawn(Worker, options=baton.SpawnOptions(name=odd))
    near, stuck = here("near"), here("stuck")
    stuck.outlive.tell(near)
    eventually(lambda: ps_of("stuck")["waits"])
    assert ps_of("stuck")["method"] == "outlive" and ps_of("near")["method"] is None
    supervisor = baton.Supervisor()

    with recording(tmp_path / "trace") as process:
        far_pid = near.relay.ask(far).get(PATIENCE)
        far.nap.tell(0)
        far.pid.ask(np.zeros(1 << 17)).get(PATIENCE)
        child = supervisor.spawn(Worker, options=baton.SpawnOptions(name="child"))
        first_pid = child.pid.ask().get(PATIENCE)
        child.die.tell()
        second_pid = child.pid.ask().get(PATIENCE)
    assert process.returncode == 0 and process.said.startswith("Wrote")
    slices = slices_in(tmp_path / "trace")

    [relay], [nap] = named(slices, "relay"), named(slices, "nap")
    assert (relay.track, relay.pid, nap.track, nap.pid) == ("near", os.getpid(), escaped, far_pid)
    assert flow_through(slices, relay) == ["ask near", "relay", "reply from near"]
    assert flow_through(slices, nap) == [f"tell {escaped}", "nap"]
    assert {f"ask {escaped}", f"reply from {escaped}"} <= {*relay.inside}
    [copy] = named(slices, "copy 1.0 MiB (snapshot)")
    assert copy.arguments == {"bytes": 1 << 20} and copy.begin < copy.end

    [die], [death] = named(slices, "die"), named(slices, "died of signal 9 (Killed)")
    assert die.pid == death.pid == first_pid and die.arguments == {"unfinished": 1}
    assert die.end <= death.begin <= named(slices, "restart child")[0].begin
    last = named(slices, "pid")[-1]
    assert last.pid == second_pid
    assert flow_through(slices, last) == ["ask child", "pid", "reply from child"]

    [outlive] = named(slices, "outlive")
    assert outlive.arguments == {"began_earlier": 1, "unfinished": 1}
    assert outlive.inside == ["wait for the end of near"]
    baton.stop(near)


def test_arrow_crosses_a_connection_between_hosts(tmp_path):
    address = f"tls://127.{'.'.join(map(str, os.getpid().to_bytes(3, 'big')))}:27300"
    baton.make_credentials(tmp_path / "credentials")
    baton.configure(credentials=tmp_path / "credentials")
    baton.listen(address)
    served = here("served")
    baton.expose("served", served)
    with recording(tmp_path / "trace"):
        baton.spawn(Worker).call_at.ask(address).get(PATIENCE)
    slices = slices_in(tmp_path / "trace")
    [nap] = named(slices, "nap")
    assert flow_through(slices, nap) == ["ask served", "nap", "reply from served"]
    baton.shutdown()


def test_concurrent_handlers_overlap_and_each_step_of_a_stream_is_named(tmp_path):
    crowd, other = here("crowd", Crowd, max_concurrency=4), here("other")
    with recording(tmp_path / "trace"):
        for method in crowd.on_threads, crowd.as_tasks:
            for future in [method.ask(other) for _ in range(3)]:
                future.get(PATIENCE)
        assert len(list(crowd.count.stream(100))) == 100
    slices = slices_in(tmp_path / "trace")

    for name in "on_threads", "as_tasks":
        calls = named(slices, name)
        assert len(calls) == 3 and calls[-1].begin < min(call.end for call in calls)
        for call in calls:
            assert call.track == "crowd" and call.end - call.begin >= 5_000_000
            assert flow_through(slices, call) == ["ask crowd", name, "reply from crowd"]
    assert all(call.inside.count("ask other") == 1 for call in named(slices, "on_threads"))
    first, *later = named(slices, "count")
    assert later and flow_through(slices, first)[:2] == ["ask crowd", "count"]


def test_full_memory_ends_the_recording_and_is_reported(tmp_path):
    actor = here("busy")
    with recording(tmp_path / "trace", "--memory", 1) as process:
        while process.poll() is None:
            actor.pid.ask().get(PATIENCE)
    slices = slices_in(tmp_path / "trace")
    dropped = named(slices, "recording")[0].arguments["dropped_events"]
    assert process.returncode == 0 and dropped > 0 and len(named(slices, "pid")) > 1000
    assert f"dropped its last {dropped} events" in process.said
    assert [one for one in slices if "raise --memory" in one.name]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_recording_is_not_shared_or_inherited_and_ends_with_its_command(tmp_path):
    actor = here("calm")
    descriptors = len(os.listdir("/proc/self/fd"))
    with recording(tmp_path / "first") as process:
        second = subprocess.run(
            command("trace", "-o", tmp_path / "second"), capture_output=True, text=True, check=False
        )
        assert second.returncode == 1 and "another `baton trace` is recording it" in second.stderr
        assert is_recorded() and not (tmp_path / "second").exists()
        if (child := os.fork()) == 0:
            os._exit(is_recorded())
        assert os.waitpid(child, 0)[1] == 0
        process.kill()
    eventually(lambda: not is_recorded() and len(os.listdir("/proc/self/fd")) <= descriptors)
    assert actor.pid.ask().get(PATIENCE) == os.getpid()


def test_top_gives_the_rate_and_latency_of_each_method():
    actor = here("timed")
    actor.pid.ask().get(PATIENCE)  # Nobody is watching, so it is not timed.
    with subprocess.Popen(command("top", "--json", "-i", 0.05), stdout=subprocess.PIPE) as top:
        try:
            top.stdout.readline()
            actor.nap.ask(0.01).get(PATIENCE)
            [method] = eventually(lambda: mailbox_in(top.stdout.readline(), "timed")["methods"])
        finally:
            top.kill()
    assert method["name"] == "nap" and method["rate"] > 0 and method["mean_seconds"] >= 0.01
    assert method["p99_seconds"] == pytest.approx(method["mean_seconds"], rel=0.07)
