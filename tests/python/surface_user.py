"""A program that uses every public name and parameter, as a user would: see test_surface.py.

It stands for users' programs: a change that alters a line of it needs a step in CHANGELOG.md.
"""

import asyncio
import concurrent.futures
import copy
import multiprocessing
import os
import queue
import select
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from support import PATIENCE

import baton
import baton.multiprocessing as mp

HERE = baton.SpawnOptions(own_process=False)
HOSTING = [sys.executable, __file__]


@baton.message("SurfaceStep")
@dataclass
class Step:
    obs: Any
    reward: float


class Counter(baton.Actor):
    def __init__(self, count=0):
        self.count = count

    def add(self, amount=1):
        self.count += amount
        return self.count

    @baton.method
    def count_to(self, limit):
        yield from range(limit)

    def total(self, left, right):
        return left + right

    def echo(self, value):
        return value

    def fail(self):
        raise KeyError("lost")

    def crash(self):
        os._exit(3)

    @baton.handles(message=Step)
    def score(self, step):
        return float(step.obs.sum()) + step.reward


def use_node(folder):
    assert baton.__version__.count(".") == 2
    baton.make_credentials(folder=folder / "credentials")
    baton.shutdown()
    baton.configure(
        pool_bytes=1 << 28,
        threads=2,
        stall_after=PATIENCE,
        stop_timeout=PATIENCE,
        trusted_users=[os.getuid()],
        gpu_pool_bytes=1 << 20,
        gpu_sharing="staging",
        inspectable=False,
        credentials=folder / "credentials",
        lost_after=PATIENCE,
        unpickle_from_hosts=True,
    )
    assert baton.stats()["pool_bytes"] == 1 << 28
    assert baton.stats().keys() == {
        *("live_blocks", "live_bytes", "peak_bytes", "pool_bytes", "borrowed_blocks"),
        *("pinned_bytes", "bytes_copied", "bytes_staged", "messages_dropped", "actors"),
        "deadlocks",
        *("blocked_actors", "stalled_actors", "peers", "restarts", "hosts", "messages_lost"),
        *("asks_expired", "failures_unread"),
    }
    for call in (baton.gpu_stats, baton.empty_gpu_cache):
        with pytest.raises(baton.UnsupportedError):
            call(device="cuda:63")


def use_errors():
    for cls, kind, standard in [
        (baton.Error, "failed", Exception),
        (baton.InvalidArgumentError, "invalid_argument", ValueError),
        (baton.TypeMismatchError, "type_mismatch", TypeError),
        (baton.MalformedError, "malformed", ValueError),
        (baton.NotFoundError, "not_found", LookupError),
        (baton.ExhaustedError, "exhausted", MemoryError),
        (baton.FullError, "full", Exception),
        (baton.TimedOutError, "timed_out", TimeoutError),
        (baton.ClosedError, "closed", Exception),
        (baton.WouldBlockError, "would_block", Exception),
        (baton.RefusedError, "refused", PermissionError),
        (baton.UnsupportedError, "unsupported", Exception),
        (baton.OperatingSystemError, "system", OSError),
        (baton.CancelledError, "cancelled", Exception),
    ]:
        with pytest.raises(standard, match="why") as raised:
            raise cls("why")
        assert (raised.value.kind, cls.__module__) == (kind, "baton")
    assert issubclass(baton.CutOffError, baton.ClosedError)
    assert "3 behind" in str(baton.LaggedError(missed=3))


def use_sending():
    options = baton.SpawnOptions(
        name="counter",
        own_process=True,
        mailbox=16,
        overflow="wait",
        start_timeout=PATIENCE,
        executable=sys.executable,
        environment={"SURFACE": "1"},
        threads=2,
        pool_bytes=1 << 26,
        gpu_pool_bytes=1 << 20,
        gpu_sharing="classic",
        kill_when_stalled_for=PATIENCE,
        dedicated_thread=True,
    )
    assert (options.mailbox, options.overflow, options.start_timeout) == (16, "wait", PATIENCE)
    assert (options.executable, options.environment) == (sys.executable, {"SURFACE": "1"})
    assert (options.threads, options.pool_bytes, options.gpu_pool_bytes) == (2, 1 << 26, 1 << 20)
    assert (options.gpu_sharing, options.kill_when_stalled_for) == ("classic", PATIENCE)
    assert options.own_process and options.dedicated_thread

    counter = baton.spawn(Counter, count=10, options=options)
    assert isinstance(counter, baton.ActorRef) and isinstance(counter.add, baton.Method)
    counter.add.tell(1)
    counter.add.tell(amount=1)
    counter.add.try_tell(1)
    counter.add.try_tell(amount=1)
    asked = [counter.add.ask(1), counter.add.within(timeout=PATIENCE).ask(amount=1)]
    asked += [counter.add.try_ask(1), counter.add.try_ask(amount=1)]
    assert baton.wait(futures=asked, count=4, timeout=PATIENCE) == (asked, [])
    assert list(baton.as_completed(futures=asked, timeout=PATIENCE)) == asked
    assert isinstance(asked[0], baton.Future) and asked[0].is_ready()
    assert [future.get(timeout=PATIENCE) for future in asked] == [15, 16, 17, 18]
    with pytest.raises(KeyError) as raised:
        counter.fail.ask().get()
    assert isinstance(raised.value.__cause__, baton.RemoteTraceback)
    with pytest.raises(baton.TypeMismatchError, match="ask"):
        counter.add()

    array = baton.empty(shape=(2, 2), dtype=np.float32, device="cpu", timeout=PATIENCE)
    array[:] = 1
    moved = baton.move(array=array)
    assert isinstance(moved, baton.Moved)
    assert counter[Step].ask(Step(moved, 0.5)).get() == 4.5 and not array.flags.writeable
    frozen = baton.freeze(value=np.ones(2), timeout=PATIENCE)
    assert not counter.echo.ask(frozen).get().flags.writeable
    shared = baton.share(value=np.zeros(2), timeout=PATIENCE)
    counter.echo.ask(shared).get()[0] = 7
    assert shared[0] == 7

    record = baton.Record("Unknown", choice=baton.Variant(name="i32", value=7))
    echoed = counter.echo.ask(record).get()
    assert echoed == record and echoed != baton.Record("Other")
    assert (echoed._name, echoed.choice.name, echoed.choice.value) == ("Unknown", "i32", 7)
    assert {counter.echo.ask(counter).get(), copy.copy(counter), copy.deepcopy(counter)} == {
        counter
    }

    @baton.message
    @dataclass
    class SurfaceLocal:
        number: int

    assert counter.echo.ask(SurfaceLocal(1)).get().number == 1


def use_lifetimes():
    drained, stopped, killed = (baton.spawn(Counter, 0, options=HERE) for _ in range(3))
    weak = baton.downgrade(ref=drained)
    assert isinstance(weak, baton.WeakRef) and weak.upgrade() == drained
    watching = baton.monitor(ref=killed)
    baton.drain(ref=drained)
    baton.stop(ref=stopped)
    baton.kill(ref=killed)
    assert baton.join(ref=drained, timeout=PATIENCE).is_normal
    assert baton.join(stopped) == baton.Reason(cause="normal", code=0, text="")

    down = watching.get(PATIENCE)
    actor = baton.id_of(ref=killed)
    assert down.actor == baton.ActorId(node=actor.node, number=actor.number)
    assert down == baton.Down(actor=actor, name=baton.name_of(ref=killed), reason=down.reason)
    assert (down.reason.cause, down.reason.code, down.reason.text) == ("killed", 0, "")
    assert "killed" in str(down.reason) and down.name in str(down)


class Observer(baton.Actor):
    """Reports what its hooks and callbacks are given."""

    def __init__(self, events):
        self.events = events

    def on_start(self):
        super().on_start()
        context = baton.context()
        assert isinstance(context, baton.Context)
        self.timer = context.every(0.001, self.tick, "tick")
        assert isinstance(self.timer, baton.TimerId)

    def tick(self, word):
        context = baton.context()
        context.cancel(timer=self.timer)
        context.after(0, self.events.send, word)

    def watch(self, other):
        context = baton.context()
        context.link(other=other)
        context.monitor(other=other)
        context.demonitor(other=other)
        assert context.deadline > 0
        context.monitor(other)
        promise = context.defer()
        assert isinstance(promise, baton.Promise) and not promise.is_asker_gone()
        assert not promise.is_cancelled() and not context.is_cancelled() and context.rank == 0
        context.then(future=other.add.ask(), callback=lambda done: promise.reply(value=done.get()))

    def refuse(self):
        baton.context().defer().fail(exception=KeyError("refused"))

    def write_to(self, other):
        baton.context().tell(other.add, 1, unheard=2)

    def leave(self):
        baton.context().stop()
        return baton.id_of(baton.context().ref)

    def on_down(self, down):
        self.events.send(super().on_down(down=down) or down)

    def on_stalled(self, stalled):
        return super().on_stalled(stalled=stalled) or stalled.duration

    def on_undelivered(self, undelivered):
        super().on_undelivered(undelivered=undelivered)
        self.events.send((undelivered.to, undelivered.error.kind, undelivered.method))
        self.events.send((undelivered.args, undelivered.kwargs))

    def on_stop(self, reason):
        self.events.send(super().on_stop(reason=reason) or reason)


def use_context():
    sender, events = baton.channel(8)
    observer, other = (
        baton.spawn(Observer, sender, options=HERE),
        baton.spawn(Counter, options=HERE),
    )
    assert events.recv(PATIENCE) == "tick"
    assert observer.watch.ask(other).get(PATIENCE) == 1
    with pytest.raises(KeyError, match="refused"):
        observer.refuse.ask().get(PATIENCE)
    baton.stop(other)
    assert events.recv(PATIENCE).actor == baton.id_of(other)
    observer.write_to.tell(other)
    assert events.recv(PATIENCE) == (other, "closed", "add")
    assert events.recv(PATIENCE) == ((1,), {"unheard": 2})
    assert observer.leave.ask().get(PATIENCE) == baton.id_of(observer)
    assert events.recv(PATIENCE).is_normal

    # As a user's unit test calls hooks.
    alone = Observer(sender)
    assert alone.on_stalled(baton.Stalled(actor=baton.id_of(other), name="", duration=2.0)) == 2
    error = baton.FullError("no room")
    alone.on_undelivered(baton.Undelivered(to=other, error=error, method="add", args=(), kwargs={}))
    assert events.recv(PATIENCE) == (other, "full", "add")


def use_batching():
    class Model(baton.Actor):
        @baton.batched(max_size=2, max_delay=None, device="cpu")
        def less_mean(self, rows):
            return rows - rows.mean()

        @baton.batched
        def double(self, rows):
            return 2 * rows

        @baton.batched(
            pad="tokens",
            pad_value=-1,
            pad_side="left",
            pad_axis=0,
            max_length=8,
            result_side="right",
            as_list="text",
        )
        def cut(self, tokens, text):
            assert tokens.lengths.tolist() == [2]
            return baton.Padded(values=tokens.values, lengths=[len(each) for each in text])

    model = baton.spawn(Model, options=HERE)
    assert [each.get(PATIENCE) for each in [model.less_mean.ask(n) for n in (1.0, 3.0)]] == [-1, 1]
    assert model.double.ask(2).get(PATIENCE) == 4
    assert model.cut.ask([5, 6], "a").get(PATIENCE).tolist() == [5]


def use_channels():
    sender, receiver = baton.channel(capacity=4, overflow="refuse")
    assert isinstance(sender, baton.Sender) and isinstance(receiver, baton.Receiver)
    with sender, copy.copy(sender) as second:
        sender.send(item=1, timeout=PATIENCE)
        for item in (2, 3, 4):
            second.try_send(item=item)
    assert select.select([receiver.fileno()], [], [], PATIENCE)[0]
    assert (receiver.recv(timeout=PATIENCE), receiver.try_recv()) == (1, 2)
    assert (receiver.recv_many(limit=1, timeout=PATIENCE), list(receiver)) == ([3], [4])

    sender, receiver = baton.oneshot()
    assert isinstance(sender, baton.OneshotSender) and isinstance(receiver, baton.OneshotReceiver)
    with receiver:
        assert not sender.is_closed()
        receiver.close()
    sender.wait_closed(timeout=PATIENCE)
    sender.close()

    sender, receiver = baton.watch(initial=0)
    assert isinstance(sender, baton.WatchSender) and isinstance(receiver, baton.WatchReceiver)
    late, twin = sender.subscribe().get(PATIENCE), copy.copy(receiver)
    sender.send(1)
    receiver.changed(timeout=PATIENCE)
    assert (receiver.get(timeout=PATIENCE), receiver.has_changed()) == (1, False)
    assert late.wait_for(predicate=bool, timeout=PATIENCE) == twin.get() == 1

    sender, receiver = baton.broadcast(capacity=1)
    assert isinstance(sender, baton.BroadcastSender)
    late = sender.subscribe().get(PATIENCE)
    assert isinstance(late, baton.BroadcastReceiver)
    sender.send(1)
    assert copy.copy(receiver).recv(timeout=PATIENCE) == 1
    fresh = receiver.resubscribe()
    sender.send(2)
    assert fresh.recv(PATIENCE) == 2
    with pytest.raises(baton.LaggedError) as lagged:
        late.try_recv()
    assert lagged.value.missed == 1


def use_supervisor():
    restarted, restarts = baton.channel(4)
    options = baton.ChildOptions(
        **{**vars(baton.SpawnOptions()), "own_process": False}, restart="always"
    )
    assert options.restart == "always"
    with baton.Supervisor(
        name="keeper",
        strategy="rest_for_one",
        max_restarts=2,
        restart_period=60,
        min_backoff=0.001,
        max_backoff=0.01,
        stop_timeout=PATIENCE,
        on_restart=restarted.send,
    ) as supervisor:
        assert isinstance(supervisor, baton.AnyRef)
        hosted = supervisor.spawn_command(HOSTING, 5, actor="Counter", options=baton.ChildOptions())
        first = supervisor.spawn(Counter, 1, options=options)
        second = supervisor.spawn(Counter, count=2, options=options)
        baton.kill(second)
        assert restarts.recv(PATIENCE).actor == baton.id_of(second)
        assert [each.add.ask().get(PATIENCE) for each in (hosted, first, second)] == [6, 2, 3]
        assert supervisor.restart(child=second).get(PATIENCE) is None


class Numbers:
    def __init__(self, first, end):
        self.numbers = range(first, end)

    def produce(self):
        yield from self.numbers


class Affine:
    def __init__(self, scale, shift=0):
        self.scale, self.shift = scale, shift

    def relay(self, number):
        return self.scale * number + self.shift


class Total:
    def __init__(self, total, sign=1):
        self.total, self.sign = total, sign

    def consume(self, number):
        self.total += number

    def finish(self):
        return self.sign * self.total


def short_pipeline():
    pipeline = baton.Pipeline().producer(Numbers, 0, 4, options=HERE)
    return pipeline.consumer(Total, 0, options=HERE)


def use_pipeline():
    options = baton.StageOptions(**vars(HERE), replicas=2)
    program = baton.Program(command=HOSTING, role="Affine")
    assert (options.replicas, program.command, program.role) == (2, HOSTING, "Affine")
    pipeline = baton.Pipeline(
        depth=4,
        ordered=False,
        lossless=True,
        max_restarts=1,
        restart_period=60,
        on_down=print,
        on_restart=print,
    )
    pipeline.producer(Numbers, 0, end=4, options=HERE).relay(Affine, 1, shift=1, options=options)
    with pipeline.relay(program, 2).consumer(Total, 0, sign=-1, options=HERE).start() as running:
        assert isinstance(running, baton.RunningPipeline)
        assert (running.join(timeout=PATIENCE), running.join_all(timeout=PATIENCE)) == (-20, [-20])
        running.stop()
        stage = running.stages()[0]
    assert (stage.role, stage.pid, stage.restarts) == ("producer", os.getpid(), 0)
    assert stage == baton.Stage(
        role="producer", ref=stage.ref, pid=stage.pid, restarts=0, stats=stage.stats
    )


def use_other_programs(folder):
    baton.host(Counter, Affine)  # No parent has asked for either, so this returns.
    assert baton.handles(message=Step)(lambda self, step: step)(None, 1) == 1
    hosted = baton.spawn_command(HOSTING, 1, actor="Counter", options=baton.SpawnOptions())
    address = f"unix:{folder / 'socket'}"
    baton.listen(address=address)
    baton.expose(name="counter", ref=hosted, handles=[Step])
    found = baton.lookup(address=address, name="counter", timeout=PATIENCE)
    assert (
        asyncio.run(baton.lookup_async(address=address, name="counter", timeout=PATIENCE)) == found
    )
    baton.withdraw(name="counter")
    assert found["SurfaceStep"].ask(Step(np.ones(2), 1.0)).get(PATIENCE) == 3
    hosted.crash.tell()
    assert baton.join(hosted, PATIENCE).code == 3

    with baton.export_tensor(array=baton.freeze(np.arange(2))) as export:
        assert isinstance(export, baton.TensorExport)
        assert baton.import_tensor(data=bytes(export), timeout=PATIENCE).tolist() == [0, 1]
        export.close()


def run_collectives(group, call):
    rank, both = group.rank, np.array([[1.0], [2.0]])
    own = both[rank]

    def result_of(operation, written, **arguments):
        call(operation, **arguments)
        return arguments[written].ravel().tolist()

    call("barrier")
    assert result_of("broadcast", "array", array=own.copy(), root=1) == [2]
    assert result_of("all_reduce", "array", array=own.copy(), reduction="mean") == [1.5]
    assert result_of("reduce", "array", array=own.copy(), root=1, reduction="min") == [1]
    assert result_of("all_gather", "whole", part=own, whole=np.zeros(2)) == [1, 2]
    assert result_of("gather", "whole", part=own, whole=np.zeros(2), root=1) == [rank, 2 * rank]
    assert result_of("scatter", "part", whole=both, part=np.zeros(1), root=0) == [rank + 1]
    arguments = {"whole": both, "part": np.zeros(1), "reduction": "product"}
    assert result_of("reduce_scatter", "part", **arguments) == [(rank + 1) ** 2]
    assert result_of("all_to_all", "output", input=both, output=np.zeros((2, 1))) == [rank + 1] * 2


def use_group(folder):
    def be(rank):
        with baton.Group(
            meeting=folder / "meeting",
            rank=rank,
            size=2,
            backend="shared_memory",
            timeout=PATIENCE,
            address="",
            device="cuda:0",
        ) as group:
            run_collectives(group, lambda name, **given: getattr(group, name)(**given))
            run_collectives(
                group, lambda name, **given: getattr(group, f"start_{name}")(**given).get()
            )
            parts = np.array([[1]]), np.ones(1), (3,)
            assert group.all_reduce_sparse(tensor=parts)[1].tolist() == [2]
            group.regroup()
            size = group.size
            group.barrier()
            group.leave()
            return size

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        assert list(threads.map(be, range(2))) == [2, 2]


def use_weights(folder):
    publisher, reader = baton.weights(name="policy", first_version=5)
    assert isinstance(publisher, baton.WeightsPublisher) and isinstance(reader, baton.WeightsReader)
    with publisher, copy.copy(publisher) as second:
        assert (
            publisher.publish(state={"w": np.ones(2)}, metadata={"a": "b"}, timeout=PATIENCE) == 5
        )
        version = copy.copy(reader).latest(timeout=PATIENCE)
        assert second.publish(version.arrays()) == 6
        lag = publisher.measure_lag(numbers=[5, 6], timeout=PATIENCE)
        assert (lag.count, lag.mean, lag.max) == (2, 0.5, 1)
        assert publisher.total_lag(timeout=PATIENCE) == baton.PolicyLag(count=2, mean=0.5, max=1)
        second.close()
    assert (reader.wait_for(number=6, timeout=PATIENCE).number, reader.poll()) == (6, None)

    baton.save_weights(path=folder / "w.safetensors", version=version)
    loaded = baton.load_weights(path=folder / "w.safetensors", device="cpu")
    assert isinstance(loaded, baton.WeightsVersion)
    assert (loaded.number, loaded.metadata) == (5, {"a": "b"})
    assert baton.to_ml_dtypes(array=np.zeros(1)).dtype == np.float64
    baton.save_weights(folder / "w.safetensors", {"steps": [1]}, metadata={"a": "c"}, number=8)
    loaded = baton.load_weights(folder / "w.safetensors")
    assert (loaded.number, loaded.metadata, loaded.state()) == (8, {"a": "c"}, {"steps": [1]})
    with pytest.raises(baton.TypeMismatchError):
        loaded.load_into(model=None, assign=False, strict=True)
    use_weights_in_pytorch(reader)


def use_weights_in_pytorch(reader):
    """Importing PyTorch takes seconds, so this is as on a machine without it."""

    class Model:
        pass

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", sys.modules.get("torch"))
        if sys.modules["torch"] is not None:
            assert reader.latest().state_dict()["w"].tolist() == [1, 1]
        else:
            with pytest.raises(ImportError, match="torch"):
                reader.latest().state_dict()
    _publisher, empty = baton.weights()
    with pytest.raises(baton.TimedOutError):
        empty.update(model=Model(), assign=True, strict=False, timeout=0)


def use_replay():
    replay = baton.replay(
        capacity=4,
        sampling="prioritized",
        priority_exponent=1,
        min_size=2,
        samples_per_insert=1,
        tolerance=100,
        max_bytes=1024,
        varying=[],
        device="cpu",
        seed=1,
        name="experience",
    )
    assert isinstance(replay, baton.Replay)
    assert replay.insert(record=7, priority=0, timeout=PATIENCE) == 0
    assert replay.insert_batch(records=np.array([8, 9]), priorities=[1, 1], timeout=PATIENCE) == 1
    assert replay.update_priorities(keys=[1], priorities=[0], timeout=PATIENCE) == 1
    batch = replay.sample(count=1, as_torch=False, timeout=PATIENCE)
    assert (batch.records[0], batch.keys[0], batch.probabilities[0]) == (9, 2, 1)
    assert batch == baton.ReplayBatch(records=[9], keys=[2], probabilities=[1])
    stats = replay.stats(timeout=PATIENCE)
    assert (stats.size, stats.inserted, stats.sampled, stats.bytes) == (3, 3, 1, 32)
    assert stats == baton.ReplayStats(size=3, inserted=3, sampled=1, bytes=32)
    replay.close(timeout=PATIENCE)


def use_replay_files(folder):
    path = folder / "replay"
    with baton.Supervisor() as supervisor:
        options = baton.ChildOptions(pool_bytes=1 << 26)
        replay = baton.replay(4, supervisor=supervisor, path=path, save_every=60, options=options)
        replay.insert(7)
        replay.save(path=path, timeout=PATIENCE)
        asyncio.run(replay.save_async(path=path, timeout=PATIENCE))
        assert baton.load_replay(path=path, device="cpu").stats().size == 1


def use_episodes():
    episodes = baton.Episodes(
        stack={"obs": 2},
        next=["obs"],
        n_steps=1,
        discount=0.5,
        reward="gain",
        padding="zeros",
        sequence_length=1,
        stride=1,
        pad_sequences=True,
    )
    assert (episodes.stack, episodes.next, episodes.n_steps) == ({"obs": 2}, ["obs"], 1)
    assert (episodes.discount, episodes.reward, episodes.padding) == (0.5, "gain", "zeros")
    assert (episodes.sequence_length, episodes.stride, episodes.pad_sequences) == (1, 1, True)
    replay = baton.replay(16, sampling="prioritized", episodes=episodes)
    step, steps = {"obs": 1.0}, {"obs": np.ones(1)}
    writer = replay.writer()
    assert isinstance(writer, baton.EpisodeWriter)
    assert writer.append(step=step, priority=1, timeout=PATIENCE) == 0
    assert writer.append_batch(steps=steps, priorities=[1], timeout=PATIENCE) == 1
    writer.end(last=step, terminated=False, timeout=PATIENCE)
    writer.abandon()

    class Envs:
        num_envs = 1

    several = replay.vector_writer(envs=Envs(), observation="obs", stacked=False)
    assert isinstance(several, baton.VectorWriter)
    assert several.append(
        steps=steps,
        next_obs=np.ones(1),
        terminated=[False],
        truncated=[False],
        infos={},
        env_ids=[0],
        priorities=[1],
        timeout=PATIENCE,
    ) == [3]
    several.abandon(env_ids=[0])

    async def write():
        await writer.append_async(step=step, priority=1, timeout=PATIENCE)
        await writer.append_batch_async(steps=steps, priorities=[1], timeout=PATIENCE)
        await writer.end_async(last=step, terminated=True, timeout=PATIENCE)
        await several.append_async(
            steps=steps,
            next_obs=np.ones(1),
            terminated=[True],
            truncated=[False],
            infos={},
            env_ids=[0],
            priorities=[1],
            timeout=PATIENCE,
        )

    asyncio.run(write())
    assert replay.stats().size == 5


async def use_asyncio():
    counter = await baton.spawn_async(Counter, 1, options=HERE)
    other = await baton.spawn_async(Counter, count=0, options=HERE)
    await counter.add.tell_async(1)
    await counter.add.tell_async(amount=1)
    assert (await counter.add.ask_async(1), await counter.add.ask_async(amount=1)) == (4, 5)
    assert await other.add.ask() == 1

    for sender, receiver in (baton.channel(2), baton.broadcast(2)):
        with sender:
            await sender.send_async(item=1)
            await sender.send_async(2)
        assert (await receiver.recv_async(), [item async for item in receiver]) == (1, [2])
    sender, receiver = baton.watch(0)
    sender.send(1)
    await receiver.changed_async()

    running = short_pipeline().start()
    assert (await running.join_async(), await running.join_all_async()) == (6, [6])

    publisher, reader = baton.weights()
    publisher.publish({"w": np.ones(1)})
    assert (await reader.latest_async()).number == (await reader.wait_for_async(number=1)).number

    replay = baton.replay(4, sampling="prioritized")
    await replay.insert_async(record=7, priority=1, timeout=PATIENCE)
    await replay.insert_batch_async(records=np.array([8]), priorities=[1], timeout=PATIENCE)
    batch = await replay.sample_async(count=2, as_torch=False, timeout=PATIENCE)
    assert len(batch.records) == 2 and {*batch.records.tolist()} <= {7, 8}


def use_queues(context):
    from baton.multiprocessing.queue import JoinableQueue, Queue, SimpleQueue

    for items in (context.Queue(maxsize=2), Queue(maxsize=2, ctx=context)):
        items.put(obj=1, block=True, timeout=PATIENCE)
        items.put_nowait(obj=2)
        assert (items.qsize(), items.full(), items.empty()) == (2, True, False)
        assert (items.get(block=True, timeout=PATIENCE), items.get_nowait()) == (1, 2)
        with pytest.raises(queue.Empty):
            items.get_nowait()
        items.close()
        items.cancel_join_thread()
        items.join_thread()
    for simple in (context.SimpleQueue(), SimpleQueue(ctx=context)):
        simple.put(obj=1)
        assert simple.get() == 1
    tasks = context.JoinableQueue(maxsize=1)
    assert isinstance(tasks, JoinableQueue)
    tasks.put(1)
    assert tasks.get() == 1
    tasks.task_done()
    tasks.join()

    reading, writing = context.Pipe(duplex=False)
    writing.send(obj=np.ones(1))
    assert reading.recv() == [1]
    writing.close()


def use_locks(context):
    event = context.Event()
    event.set()
    assert event.is_set() and event.wait(timeout=PATIENCE)
    event.clear()
    semaphores = context.Semaphore(value=1), context.BoundedSemaphore(value=1)
    for lock in (context.Lock(), context.RLock(), *semaphores):
        assert lock.acquire(block=True, timeout=PATIENCE)
        lock.release()
    for poisonable in (context.Lock(), context.RLock(), context.Condition()):
        assert not poisonable.is_poisoned() and not poisonable.clear_poison()
    assert issubclass(mp.PoisonedError, mp.ProcessError)
    with (condition := context.Condition(lock=context.Lock())):
        condition.notify(n=1)
        assert not condition.wait(timeout=0)
    barrier = context.Barrier(parties=1, action=event.set, timeout=PATIENCE)
    assert barrier.wait(timeout=PATIENCE) == 0 and not barrier.broken
    barrier.reset()
    assert event.is_set()

    assert context.RawValue("i", 1).value == context.Value("i", 1, lock=False).value == 1
    raw = context.RawArray(typecode_or_type="i", size_or_initializer=2)
    assert raw[:] == context.Array(typecode_or_type="i", size_or_initializer=2, lock=True)[:]


def use_pool(make, **options):
    pool = make(processes=1, initializer=abs, initargs=(1,), maxtasksperchild=4, **options)
    assert pool.map(abs, [-1, -2]) == [1, 2]
    pool.close()
    pool.join()


def exit_with(index, code):
    sys.exit(index + code)


def use_processes():
    from baton.multiprocessing.pool import Pool
    from baton.multiprocessing.spawn import ProcessContext, spawn, start_processes

    assert (spawn.__name__, start_processes.__name__) == ("spawn", "start_processes")
    fork = mp.get_context(method="fork").get_context(method="fork")
    assert fork.get_start_method(allow_none=False) == "fork"
    assert "fork" in mp.get_all_start_methods() and "fork" in fork.get_all_start_methods()
    for context in (mp, fork):
        use_queues(context)
        use_locks(context)
        use_pool(context.Pool)
    use_pool(Pool, context=fork)

    process = mp.Process(target=exit_with, args=(1, 2))
    process.start()
    process.join(PATIENCE)
    assert process.exitcode == 3

    arguments = {"fn": exit_with, "args": (0,), "nprocs": 1, "join": False, "daemon": True}
    spawned = mp.spawn(**arguments, start_method="spawn")
    assert isinstance(spawned, ProcessContext) and mp.SpawnContext is mp.ProcessContext
    assert (spawned.pids(), len(spawned.sentinels)) == ([spawned.processes[0].pid], 1)
    assert spawned.join(timeout=PATIENCE, grace_period=1)
    with pytest.raises(mp.ProcessExitedException) as exited:
        mp.start_processes(**{**arguments, "args": (3,), "join": True}, start_method="fork")
    assert (exited.value.error_index, exited.value.exit_code) == (0, 3)

    failure = mp.ProcessRaisedException(msg="why", error_index=0, error_pid=1)
    assert isinstance(failure, mp.ProcessException) and (failure.msg, failure.error_pid) == (
        "why",
        1,
    )
    death = mp.ProcessExitedException("why", 0, 1, exit_code=-9, signal_name="SIGKILL")
    assert death.signal_name == "SIGKILL"


def use_multiprocessing():
    method = mp.get_start_method(allow_none=True)
    mp.set_start_method(method="fork", force=True)
    try:
        use_processes()
    finally:
        mp.set_start_method(method, force=True)

    assert mp.get_sharing_strategy() in mp.get_all_sharing_strategies()
    mp.set_sharing_strategy(new_strategy=mp.get_sharing_strategy())
    assert mp.ENV_VAR_PARALLEL_START == "TORCH_MP_PARALLEL_START"
    assert (mp.current_process().name, mp.parent_process()) == ("MainProcess", None)
    assert (mp.active_children(), mp.cpu_count()) == ([], os.cpu_count())

    # The rest are the standard library's own.
    for ours in (
        *(mp.AuthenticationError, mp.BufferTooShort, mp.ProcessError, mp.TimeoutError, mp.reducer),
        *(mp.Manager, mp.allow_connection_pickling, mp.freeze_support, mp.get_logger),
        *(mp.log_to_stderr, mp.set_executable, mp.set_forkserver_preload),
    ):
        name = "reducer" if ours is mp.reducer else ours.__name__
        standard = getattr(multiprocessing, name)
        assert getattr(ours, "__func__", ours) is getattr(standard, "__func__", standard)


def use_streams():
    counter = baton.spawn(Counter, options=HERE)
    with counter.count_to.stream(3) as stream, counter.count_to.stream(limit=1) as other:
        assert isinstance(stream, baton.Stream) and baton.wait([other]) == ([other], [])
        assert (stream.next(timeout=PATIENCE), next(stream), list(stream)) == (0, 1, [2])
    counter.count_to.stream(3).close()

    async def read():
        assert await anext(counter.count_to.stream(1)) == 0
        return [number async for number in counter.count_to.stream(2)]

    assert asyncio.run(read()) == [0, 1]


def use_actor_pool():
    placed = baton.SpawnOptions(cores=[0], numa_node=0, gpus=[], math_threads=2, max_concurrency=3)
    assert (placed.cores, placed.numa_node, placed.gpus) == ([0], 0, [])
    assert (placed.math_threads, placed.max_concurrency) == (2, 3)
    options = baton.PoolOptions(**vars(HERE), restart="always", max_restarts=1, restart_period=60.0)
    assert (options.max_restarts, options.restart_period) == (1, 60.0)
    with baton.spawn_pool(Counter, 1, 0, options=lambda rank: options) as pool:
        assert isinstance(pool, baton.ActorPool) and bool(pool)
        baton.resize(pool=pool, size=2)
        add: baton.PoolMethod = pool.add.within(timeout=PATIENCE)
        add.tell_all(1)
        add.tell_all(amount=1)
        assert add.ask_all(0).get() == add.ask_all(amount=0).get() == [2, 2]
        assert len(pool) == 2 and pool[0] in list(pool)
        assert list(add.map([0], in_flight=1)) == list(add.map_unordered([0], in_flight=1)) == [2]
    with baton.spawn_pool(Counter, 1, count=1, options=HERE) as pool:
        assert list(pool.total.map([1], [2])) == list(pool.total.map_unordered([1], [2])) == [3]


def use_vector_env():
    from vector_envs import Sampler, Word

    from baton.envs import VectorEnv

    with VectorEnv(
        env_fns=[lambda: Sampler(Word())] * 2,
        num_workers=1,
        autoreset_mode="SameStep",
        observation_mode="same",
        timeout=PATIENCE,
        max_restarts=1,
        options=baton.SpawnOptions(name="Words"),
    ) as envs:
        assert (len(envs.env_fns), envs.num_envs, envs.num_workers) == (2, 2, 1)
        assert envs.metadata["autoreset_mode"] == envs.autoreset_mode
        assert envs.observation_mode == "same"
        envs.reset(seed=4, options=None)
        assert (envs.np_random_seed, len(envs.np_random), len(envs.render())) == ((4, 5), 2, 2)
        envs.step(actions=["a", "b"])
        envs.send(actions=["a"], env_ids=[1])
        assert envs.recv(count=1)[4]["env_id"].tolist() == [1]
        envs.set_attr(name="gravity", values=2, env_ids=[0, 1])
        assert envs.get_attr(name="gravity") == envs.call("scaled", 0, plus=2) == (2, 2)
        assert envs.apply(function=lambda env: env.gravity, env_ids=[0]) == (2,)
        envs.close_extras(unused=True)


def use_stable_baselines():
    from gymnasium.wrappers import TimeLimit
    from library_envs import Walk

    from baton.envs.sb3 import VecEnv

    envs = VecEnv([Walk, Walk], num_workers=1)
    envs.reset()
    envs.step_async(np.zeros(2, int))
    assert len(envs.step_wait()[3]) == len(envs.get_images()) == 2
    envs.set_attr("kind", 2, indices=1)
    assert envs.has_attr("kind") and envs.get_attr("kind", indices=1) == [2]
    assert envs.env_method("scaled_kind", 3, indices=1, offset=1) == [7]
    assert envs.env_is_wrapped(TimeLimit, indices=0) == [False]
    envs.close()


def use_types():
    bound: baton.Bound = baton.bind(Counter, count=1)
    counter: baton.TypedRef[Counter] = baton.spawn(bound, options=HERE)
    assert baton.typed(counter, Counter) is counter
    assert baton.method(Counter.add) is Counter.add
    counter = baton.spawn(baton.bind(Counter, 1), options=HERE)
    doubled = counter.add.ask(counter.add.ask(0).as_argument())
    assert doubled.get(PATIENCE) == 2 and not doubled.cancel()


def main(folder):
    use_node(folder)
    use_errors()
    use_sending()
    use_lifetimes()
    use_context()
    use_streams()
    use_actor_pool()
    use_vector_env()
    use_stable_baselines()
    use_types()
    use_batching()
    use_channels()
    use_supervisor()
    use_pipeline()
    use_other_programs(folder)
    use_group(folder)
    use_weights(folder)
    use_replay()
    use_replay_files(folder)
    use_episodes()
    asyncio.run(use_asyncio())
    use_multiprocessing()


if __name__ == "__main__":
    baton.host(Counter, Affine)
