import os
import random
import signal
import time

import pytest
from cast import (
    HERE,
    Arrays,
    Clone,
    Collect,
    Count,
    CrashesOnceAt,
    FailsAt,
    Forward,
    Runs,
    SquareOfEven,
    SumOfArrays,
)
from support import PATIENCE, eventually, is_gone, scaled

import baton


@pytest.mark.parametrize("relay", [Forward, Clone])
def test_a_stream_of_arrays_passes_three_processes_in_flat_memory(relay):
    count, size = scaled(5000, 100_000), 5 << 10  # Of 40 KiB, which is too large for the heap.
    running = (
        baton.Pipeline().producer(Arrays, count, size).relay(relay).consumer(SumOfArrays).start()
    )
    assert running.join(10 * PATIENCE) == count * (count - 1) // 2
    stages = running.stages()
    assert len({os.getpid(), *(stage.pid for stage in stages)}) == 4
    assert max(stage.stats["peak_bytes"] for stage in stages) < 64 * 8 * size
    assert [stage.stats["bytes_copied"] for stage in stages[:2]] == [
        0,
        (relay is Clone) * 8 * size * count,
    ]


def test_replicas_keep_the_order_and_every_consumer_gets_what_is_not_filtered():
    running = (
        baton.Pipeline(depth=4)
        .producer(Count, end=200, options=HERE)
        .relay(SquareOfEven, options=baton.StageOptions(own_process=False, replicas=3))
        .consumer(Collect, options=HERE)
        .consumer(Collect)
        .start()
    )
    with pytest.raises(ValueError, match="join_all"):
        running.join(PATIENCE)
    assert running.join_all() == [[n * n for n in range(0, 200, 2)]] * 2
    assert [stage.role for stage in running.stages()] == [
        "producer",
        *["relay"] * 3,
        *["consumer"] * 2,
    ]


def test_an_actors_method_is_a_stage():
    doubler, notebook = baton.spawn(Runs, options=HERE), baton.spawn(Runs, options=HERE)
    pipeline = baton.Pipeline().producer(Count, 2, options=HERE)
    assert pipeline.relay(doubler.echo).consumer(notebook.note).start().join(PATIENCE) is None
    assert notebook.read.ask().get(PATIENCE) == [((0,), {}), ((1,), {})]


def test_stop_ends_an_endless_stream_with_a_result_and_leaving_the_block_without():
    progress, has_begun = baton.channel(2)

    def start():
        pipeline = baton.Pipeline().producer(Count, options=HERE)
        running = pipeline.consumer(Collect, progress, options=HERE).start()
        has_begun.recv(PATIENCE)
        return running

    running = start()
    running.stop()
    items = running.join(PATIENCE)
    assert items == [*range(len(items))] != []
    with start() as running, pytest.raises(baton.TimedOutError):
        running.join(0.01)
    assert all(baton.monitor(stage.ref).is_ready() for stage in running.stages())


class Eager:
    """Says when its last item has left, and then blocks."""

    def __init__(self, count, done):
        self.count, self.done = count, done

    def produce(self):
        yield from range(self.count)
        self.done.send(True)
        time.sleep(PATIENCE)


class Slow:
    def __init__(self, seen):
        self.seen = seen

    def consume(self, item):
        time.sleep(0.05)
        self.seen.send(item)

    def finish(self):
        self.seen.send("finish")


@pytest.mark.parametrize("options", [HERE, None])
def test_leaving_the_block_consumes_what_is_under_way_and_says_what_it_cut(options, caplog):
    (done, is_done), (seen, sightings) = baton.channel(1), baton.channel(20)
    pipeline = baton.Pipeline().producer(Eager, 10, done).relay(Forward, options=options)
    with pipeline.consumer(Slow, seen, options=options).start():
        is_done.recv(PATIENCE)
    assert sightings.recv_many(20, 0) == [*range(10)]
    eventually(lambda: "cut short, and no `finish` ran" in caplog.text)


def test_a_failure_is_logged_only_if_nobody_joins(caplog):
    def start():
        pipeline = baton.Pipeline().producer(Count, options=HERE).relay(FailsAt, 5, options=HERE)
        return pipeline.consumer(Collect, options=HERE).start()

    with start() as running, pytest.raises(baton.Error, match="ZeroDivision"):
        running.join(PATIENCE)
    with start() as running:
        baton.join(running.stages()[0].ref, PATIENCE)
    eventually(lambda: 'failure of a pipeline: the relay "FailsAt" failed' in caplog.text)
    assert baton.stats()["failures_unread"] == 1


class Fed:
    def __init__(self, items):
        self.items = items

    def produce(self):
        yield from self.items


@pytest.mark.parametrize("ending", ["stop", "raise"])
def test_a_forked_child_cannot_end_its_parents_pipeline(ending):
    sender, items = baton.channel(2)
    pipeline = baton.Pipeline().producer(Fed, items, options=HERE)
    with pipeline.consumer(Collect, options=HERE).start() as running:
        if (child := os.fork()) == 0:
            try:
                running.stop() if ending == "stop" else running.__exit__(ValueError, ValueError())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        with pytest.raises(baton.TimedOutError):
            running.join(0.5)
        with sender:
            sender.send(1)
        assert running.join(PATIENCE) == [1]


def test_an_exception_in_a_role_fails_the_pipeline_with_its_traceback():
    pipeline = baton.Pipeline().producer(Count, options=HERE).relay(FailsAt, 5)
    with pytest.raises(baton.Error, match=r'(?s)relay "FailsAt" failed: ZeroDivision.*in relay'):
        pipeline.consumer(Collect, options=HERE).start().join(PATIENCE)
    pipeline = baton.Pipeline().producer(Count, options=HERE).relay(FailsAt, options=HERE)
    with pytest.raises(TypeError, match="number"):
        pipeline.consumer(Collect, options=HERE).start()


def test_a_pipeline_that_is_built_wrongly_says_so():
    with pytest.raises(ValueError, match="producers first"):
        baton.Pipeline().relay(Forward)
    with pytest.raises(TypeError, match="`produce`"):
        baton.Pipeline().producer(Forward)
    with pytest.raises(ValueError, match="needs a producer and a consumer"):
        baton.Pipeline().producer(Count).start()
    with pytest.raises(ValueError, match="depth"):
        baton.Pipeline(depth=0).producer(Count).consumer(Collect).start()


def test_a_lossless_pipeline_gets_over_the_death_of_a_relay(tmp_path):
    events = []
    running = (
        baton.Pipeline(lossless=True, on_down=events.append, on_restart=events.append)
        .producer(Count, 100, options=HERE)
        .relay(CrashesOnceAt, 50, tmp_path / "crashed")
        .consumer(Collect, options=HERE)
        .start()
    )
    assert running.join(PATIENCE) == [*range(100)]
    down, stage = events
    assert (down.reason.code, stage.restarts) == (signal.SIGKILL, 1)
    events.clear()


@pytest.mark.parametrize("seed", range(scaled(1, 20)))
@pytest.mark.parametrize("victim", ["producer", "relay", "consumer"])
def test_when_any_role_is_killed_the_others_leave_and_see_nothing_torn(victim, seed, capfd):
    progress, reports = baton.channel(8)
    pipeline = baton.Pipeline().producer(Arrays, size=4096).relay(Clone)
    running = pipeline.consumer(SumOfArrays, progress).start()
    progress.close()
    assert reports.recv(PATIENCE)
    time.sleep(random.Random(f"{victim} {seed}").uniform(0, 0.05))
    stages = {stage.role: stage for stage in running.stages()}
    os.kill(stages.pop(victim).pid, signal.SIGKILL)
    with pytest.raises(baton.ClosedError, match=f"the {victim} .* died of signal 9"):
        running.join(PATIENCE)
    with pytest.raises(baton.CutOffError if victim == "consumer" else baton.ClosedError):
        reports.recv(PATIENCE)
    for stage in stages.values():
        assert is_gone(stage.pid)
        assert baton.join(stage.ref, 0).cause in ("normal", "killed")
    assert capfd.readouterr() == ("", "")


def test_a_producer_that_yields_none_fails_rather_than_cut_the_stream_short():
    class Gappy:
        def produce(self):
            yield from (1, None, 2)

    class Sink:
        def consume(self, item):
            pass

    here = baton.StageOptions(own_process=False)
    pipeline = baton.Pipeline().producer(Gappy, options=here).consumer(Sink, options=here)
    with pipeline.start() as running, pytest.raises(baton.Error, match="yielded None"):
        running.join(PATIENCE)


class AsyncYields:
    async def produce(self):
        yield 1


class RelayYields:
    def relay(self, item):
        yield item


def test_a_role_that_may_not_yield_is_told_so():
    for pipeline in (
        baton.Pipeline().producer(AsyncYields, options=HERE),
        baton.Pipeline().producer(Count, 3, options=HERE).relay(RelayYields, options=HERE),
    ):
        with pytest.raises(baton.Error, match=r"Yields\.\w+ yields.*return one item"):
            pipeline.consumer(Collect, options=HERE).start().join(PATIENCE)
