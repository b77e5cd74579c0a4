"""A training program's steps with real PyTorch: on the host, and on a GPU where there is one."""

import pytest
from support import PATIENCE

import baton
import baton.multiprocessing as mp

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def late(tensor):
    """`tensor + 1`, which a GPU has yet to compute when this returns."""
    if tensor.is_cuda:
        torch.cuda._sleep(5_000_000)
    return tensor + 1


def network(device):
    return torch.nn.Sequential(torch.nn.Linear(128, 256), torch.nn.Linear(256, 4)).to(device)


class Worker(baton.Actor):
    def __init__(self, device):
        self.device, self.model = device, network(device).eval()

    def make(self, value):
        return late(torch.full((1 << 18,), float(value), device=self.device))

    def act(self, reader, number, obs):
        reader.wait_for(number)
        reader.update(self.model)
        return self.model(obs).detach()

    def play(self, replay, count):
        for step in range(count):
            replay.insert({"obs": self.make(step), "step": step})

    @baton.batched(max_size=8, max_delay=0.01)
    def increment(self, rows):
        return late(rows)


def test_replies_are_right_and_outlive_their_killed_maker(device):
    worker = baton.spawn(Worker, device)
    kept = []
    for value in range(50):
        tensor = worker.make.ask(value).get(PATIENCE)
        assert (tensor.device.type, tensor.unique().tolist()) == (device, [value + 1])
        if value % 10 == 0:
            kept.append(tensor)
    baton.kill(worker)
    baton.join(worker, PATIENCE)
    assert [tensor.unique().tolist() for tensor in kept] == [[1], [11], [21], [31], [41]]


def test_a_worker_acts_with_the_weights_that_an_optimizer_has_just_changed(device):
    model, (publisher, reader) = network(device), baton.weights()
    optimizer, worker = torch.optim.SGD(model.parameters(), 0.01), baton.spawn(Worker, device)
    obs = torch.randn(8, 128, device=device)
    for _ in range(5):
        optimizer.zero_grad()
        model(obs).square().mean().backward()
        optimizer.step()
        acted = worker.act.ask(reader, publisher.publish(model), obs).get(PATIENCE)
        torch.testing.assert_close(acted, model(obs).detach())


def test_a_replay_gives_back_what_another_process_computed(device):
    replay = baton.replay(16, sampling="fifo")
    playing = baton.spawn(Worker, device).play.ask(replay, 32)
    for first in range(0, 32, 8):
        obs = replay.sample(8, as_torch=True, timeout=PATIENCE).records["obs"]
        assert obs.device.type == device
        assert obs.amin(1).tolist() == obs.amax(1).tolist() == [*range(first + 1, first + 9)]
    playing.get(PATIENCE)


def test_each_caller_gets_its_own_row_of_a_batch(device):
    worker = baton.spawn(Worker, device)
    futures = [worker.increment.ask(torch.full((64,), row, device=device)) for row in range(20)]
    rows = [future.get(PATIENCE).unique().tolist() for future in futures]
    assert rows == [[row + 1] for row in range(20)]


def increment_each(requests, answers):
    for tensor in iter(requests.get, None):
        answers.put(late(tensor))


def test_a_queue_carries_tensors_both_ways(device):
    context = mp.get_context("spawn")
    requests, answers = context.Queue(), context.Queue()
    child = context.Process(target=increment_each, args=(requests, answers), daemon=True)
    child.start()
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        requests.put(late(torch.zeros(1000, dtype=dtype, device=device)))
        answer = answers.get(timeout=PATIENCE)
        assert (answer.dtype, answer.device.type, answer.unique().tolist()) == (dtype, device, [2])
    del answer
    requests.put(None)
    child.join(PATIENCE)
    assert child.exitcode == 0
