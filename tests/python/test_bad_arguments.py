"""Whatever is passed, an error speaks of Python's names, and never of the native module's."""

import dataclasses
import inspect
import os
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import PATIENCE

import baton
import baton.multiprocessing as mp

UNDECODABLE = os.fsdecode(b"\xff")
JUNK = (None, object(), UNDECODABLE, "a\0b", b"x", -1, 1 << 70, float("nan"), [UNDECODABLE], {1: 2})
NATIVE = re.compile(
    r"::|bad.cast|incompatible function|_core\b|nanobind|Tensor(Mut)?\b|gpu\.|node\."
)
HERE = baton.SpawnOptions(own_process=False)


class Idle(baton.Actor):
    def work(self, *args):
        return args

    def run(self, index):
        return faults_of(*IN_AN_ACTOR[index](baton.context()))


class Role:
    def produce(self):
        return None

    def consume(self, item):
        pass


def idle():
    return baton.spawn(Idle, options=HERE)


def faults_of(call, good):
    """Calls it with each parameter spoilt in turn. `good` has values for those that need one."""
    names = {*good}
    names.update(
        name
        for name, parameter in inspect.signature(getattr(call, "like", call)).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    )
    faults = []
    for name in sorted(names):
        for junk in JUNK:
            if name == "timeout" and junk in (None, 1 << 70):
                continue
            try:
                call(**{**good, name: junk})
            except Exception as error:
                if NATIVE.search(str(error)):
                    faults.append(f"{name}={junk!r}: {error}")
    return faults


def like(signature, call):
    call.like = signature
    return call


def acquiring(lock):
    """The instance's own method is native, as the standard library's is, and has no signature."""
    return like(type(lock).acquire.__get__(lock), lambda **options: lock.acquire(**options))


def spawning(**fixed):
    def spawn(**options):
        baton.spawn(Idle, options=dataclasses.replace(baton.SpawnOptions(**options), **fixed))

    return like(baton.SpawnOptions, spawn)


def supervising(**options):
    with baton.Supervisor(**options):
        pass


def piping(**options):
    stage = baton.StageOptions(own_process=False)
    pipeline = baton.Pipeline(**options).producer(Role, options=stage)
    with pipeline.consumer(Role, options=stage).start() as running:
        running.join(PATIENCE)


def batching(**options):
    class Model(baton.Actor):
        @baton.batched(**options)
        def infer(self, rows):
            return rows

    baton.spawn(Model, options=HERE)


def grouping(**options):
    with baton.Group(**options):
        pass


def filled_replay():
    replay = baton.replay(1000, sampling="prioritized")
    replay.insert({"x": 1.0})
    return replay


def published():
    publisher, reader = baton.weights()
    publisher.publish({"w": np.ones(2)})
    return SimpleNamespace(publisher=publisher, reader=reader)


def on(ends, index, method):
    """Keeps the other end open."""
    bound = getattr(ends[index], method)
    return like(bound, lambda ends=ends, **arguments: bound(**arguments))


NOW = {"timeout": 0}
ARRAY = np.ones(2)
CALLS = {
    "configure": lambda: (baton.configure, {}),
    "spawn_here": lambda: (spawning(own_process=False), {}),
    "spawn_there": lambda: (spawning(executable="/bin/false"), {}),
    "executable": lambda: (
        lambda executable: baton.spawn(Idle, options=baton.SpawnOptions(executable=executable)),
        {},
    ),
    "environment": lambda: (
        lambda value: spawning(executable="/bin/false")(environment={"NAME": value}),
        {},
    ),
    "spawn_command": lambda: (
        lambda command, actor: baton.spawn_command(command, actor=actor),
        {"command": ["/bin/false"], "actor": ""},
    ),
    "Supervisor": lambda: (like(baton.Supervisor, supervising), {}),
    "Pipeline": lambda: (like(baton.Pipeline, piping), {}),
    "Program": lambda: (
        lambda **given: baton.Pipeline().producer(baton.Program(**given)).consumer(Role).start(),
        {"command": ["/bin/false"], "role": "Role"},
    ),
    "batched": lambda: (like(baton.batched, batching), {}),
    "Group": lambda: (
        like(baton.Group, grouping),
        {"meeting": "file:meeting", "rank": 0, "size": 1, "timeout": 0.1},
    ),
    "reduce": lambda: (baton.Group("file:meeting", 0, 1).reduce, {"array": ARRAY, "root": 0}),
    "method": lambda: (lambda name: getattr(idle(), name).ask().get(), {}),
    "wire_name": lambda: (lambda name: idle()[name].ask(1).get(), {}),
    "within": lambda: (lambda timeout: idle().work.within(timeout).ask(), {}),
    "get": lambda: (idle().work.ask().get, {}),
    "wait": lambda: (baton.wait, {"futures": [idle().work.ask()], **NOW}),
    "join": lambda: (baton.join, {"ref": idle(), **NOW}),
    "message": lambda: (lambda name: _send(baton.Record(name, x=1)), {}),
    "field": lambda: (lambda name: _send(baton.Record("Step", **{name: 1})), {}),
    "channel": lambda: (baton.channel, {"capacity": 1}),
    "broadcast": lambda: (baton.broadcast, {"capacity": 1}),
    "send": lambda: (on(baton.channel(99), 0, "send"), {"item": 1, **NOW}),
    "wait_closed": lambda: (on(baton.channel(1), 0, "wait_closed"), NOW),
    "recv_many": lambda: (on(baton.channel(1), 1, "recv_many"), {"limit": 1, **NOW}),
    "changed": lambda: (on(baton.watch(0), 1, "changed"), NOW),
    "empty": lambda: (baton.empty, {"shape": 2}),
    "share": lambda: (baton.share, {"value": ARRAY}),
    "freeze": lambda: (baton.freeze, {"value": ARRAY}),
    "gpu_stats": lambda: (baton.gpu_stats, {}),
    "listen": lambda: (baton.listen, {}),
    "expose": lambda: (baton.expose, {"name": "idle", "ref": idle()}),
    "withdraw": lambda: (baton.withdraw, {}),
    "lookup": lambda: (baton.lookup, {"address": "unix:nobody", "name": "idle", **NOW}),
    "export_tensor": lambda: (baton.export_tensor, {}),
    "import_tensor": lambda: (baton.import_tensor, {"data": b"x"}),
    "make_credentials": lambda: (baton.make_credentials, {}),
    "replay": lambda: (baton.replay, {"capacity": 4}),
    "insert": lambda: (filled_replay().insert, {"record": {"x": 1.0}}),
    "insert_batch": lambda: (filled_replay().insert_batch, {"records": {"x": ARRAY}}),
    "sample": lambda: (filled_replay().sample, {"count": 1}),
    "priorities": lambda: (filled_replay().update_priorities, {"keys": [0], "priorities": [1]}),
    "weights": lambda: (baton.weights, {}),
    "publish": lambda: (on(baton.weights(), 0, "publish"), {"weights": {"w": ARRAY}}),
    "weight_name": lambda: (lambda name: published().publisher.publish({name: ARRAY}), {}),
    "wait_for": lambda: (on(baton.weights(), 1, "wait_for"), {"number": 1, **NOW}),
    "load_weights": lambda: (baton.load_weights, {}),
    "save_weights": lambda: (
        baton.save_weights,
        {"path": "weights", "version": published().reader.latest()},
    ),
    "Queue": lambda: (mp.Queue, {}),
    "put": lambda: (mp.Queue().put, {"obj": 1}),
    "Queue.get": lambda: (mp.Queue().get, NOW),
    "acquire": lambda: (acquiring(mp.Semaphore(99)), NOW),
    "Event.wait": lambda: (mp.Event().wait, NOW),
}
IN_AN_ACTOR = (
    lambda context: (context.after, {"delay": 99, "callback": int}),
    lambda context: (context.every, {"period": 99, "callback": int}),
    lambda context: (context.cancel, {}),
    lambda context: (context.monitor, {}),
    lambda context: (lambda to: context.tell(to, 1), {}),
    lambda context: (lambda future: context.then(future, int), {}),
)


def _send(item):
    sender, receiver = baton.channel(1)
    sender.send(item)
    receiver.recv()


@pytest.mark.parametrize("name", CALLS)
def test_no_error_names_anything_native(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert faults_of(*CALLS[name]()) == []
    baton.shutdown()


@pytest.mark.parametrize("index", range(len(IN_AN_ACTOR)))
def test_no_error_in_an_actor_names_anything_native(index):
    actor = idle()
    assert actor.run.ask(index).get(PATIENCE) == []
    baton.stop(actor)


def test_a_python_host_that_lacks_the_actor_says_so_in_python(tmp_path):
    script = tmp_path / "host.py"
    script.write_text("import baton\nclass Only(baton.Actor): ...\nbaton.host(Only)\n")
    with pytest.raises(baton.NotFoundError, match=r"add Other to .* baton\.host\(.* has Only"):
        baton.spawn_command([sys.executable, script], actor="Other")


def test_an_address_may_be_a_path_that_is_not_utf8(tmp_path):
    address = f"unix:{tmp_path / UNDECODABLE}"
    baton.listen(address)
    baton.expose("idle", idle())
    assert os.listdir(os.fsencode(tmp_path)).count(b"\xff") == 1
    assert baton.lookup(address, "idle", PATIENCE).work.ask(1).get(PATIENCE) == (1,)
    baton.withdraw("idle")


def test_a_name_from_a_file_that_is_not_utf8_is_escaped():
    actor = baton.spawn(Idle, options=dataclasses.replace(HERE, name=f"log-{UNDECODABLE}"))
    assert baton.name_of(actor) == r"log-\udcff"


class Surroundings(baton.Actor):
    def look(self):
        return os.environ["FOLDER"], sys.executable


def test_a_path_and_an_environment_that_are_not_utf8_reach_the_child(tmp_path):
    program = tmp_path / UNDECODABLE
    program.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    program.chmod(0o700)
    options = baton.SpawnOptions(executable=program, environment={"FOLDER": UNDECODABLE})
    actor = baton.spawn(Surroundings, options=options)
    assert actor.look.ask().get(PATIENCE) == (UNDECODABLE, sys.executable)
