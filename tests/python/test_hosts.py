"""Programs that meet at a tls:// address, on loopback."""

import dataclasses
import fractions
import itertools
import multiprocessing
import os
import socket
import ssl
import subprocess
import sys

import given
import numpy as np
import pytest
from cast import HERE
from support import PATIENCE, finish, python_environment, start_program

import baton

PORTS = itertools.count(27000)

SERVER = """
    import fractions, sys, baton

    class Inner(baton.Actor):
        def show(self, value):
            return repr(value)
        def double(self, array):
            return array.mul_(2)

    class Server(baton.Actor):
        def echo(self, value):
            return value
        def double(self, array):
            array *= 2
            return array
        def third(self):
            return fractions.Fraction(1, 3)
        def divide(self, number):
            return 1 / number
        def fill(self, sender):
            for item in ([1], fractions.Fraction(1, 3), [3]):
                sender.send(item)

    if __name__ == "__main__":
        address, credentials, unpickle = sys.argv[1:]
        baton.configure(credentials=credentials, unpickle_from_hosts=unpickle == "True")
        server = baton.spawn(Server, options=baton.SpawnOptions(own_process=False))
        baton.expose("server", server)
        baton.expose("inner", baton.spawn(Inner))
        baton.listen(address)
        baton.join(server)
"""


@dataclasses.dataclass
class Point:
    x: int
    y: np.ndarray


class Catcher(baton.Actor):
    def echo_from(self, server, value):
        return server.echo.ask(value).get(PATIENCE)


@pytest.fixture
def address():
    """On a loopback host that no other running test has."""
    return f"tls://127.{'.'.join(map(str, os.getpid().to_bytes(3, 'big')))}:{next(PORTS)}"


@pytest.fixture
def meet(tmp_path, address):
    """Starts the server, and gives an actor of the listening process and one of its child."""
    folder = tmp_path / "cluster"
    baton.make_credentials(folder)
    programs = []

    def start(*, unpickle=False):
        baton.configure(credentials=folder, unpickle_from_hosts=unpickle, lost_after=60)
        programs.append(start_program(tmp_path, SERVER, address, folder, unpickle))
        return [baton.lookup(address, name, PATIENCE) for name in ("server", "inner")]

    yield start
    for program in programs:
        baton.stop(baton.lookup(address, "server", PATIENCE))
        assert finish(program) == (0, "", "")


def test_data_arrays_and_refs_cross_without_a_pickle(meet):
    server, _ = meet()
    large = np.arange(1 << 18, dtype=np.float32).reshape(512, 512)
    np.testing.assert_array_equal(server.double.ask(large).get(PATIENCE), 2 * large)
    back = server.echo.ask({"point": Point(1, large[0]), "pair": (1, "two")}).get(PATIENCE)
    assert back["pair"] == (1, "two")
    assert type(back["point"]) in (Point, baton.Record)
    np.testing.assert_array_equal(back["point"].y, large[0])

    catcher = baton.spawn(Catcher, options=HERE)
    assert server.echo.ask(catcher).get(PATIENCE) == catcher
    assert catcher.echo_from.ask(server, [5]).get(PATIENCE) == [5]
    assert baton.stats()["hosts"] == 1
    with pytest.raises(baton.InvalidArgumentError, match="another host"):
        server.echo.tell(baton.share(np.zeros(3)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_ref_to_another_host_works_in_a_child(meet, method):
    server, _ = meet()
    with multiprocessing.get_context(method).Pool(1, given.keep, (server,)) as pool:
        assert pool.apply_async(given.echo_by_kept, ([5],)).get(PATIENCE) == [5]


def test_repeats_cross_without_a_pickle(meet):
    rows = meet()[0].echo.ask([[0] * 3] * 2).get(PATIENCE)
    assert (rows, rows[0] is rows[1]) == ([[0] * 3] * 2, True)


@pytest.mark.parametrize("beside", [None, {"has no form"}])
def test_very_many_arrays_cross(meet, beside):
    server, _ = meet(unpickle=beside is not None)
    large = np.arange(1 << 14)
    sent = [*(np.array([number]) for number in range(70_000)), large[5:], large[9:]]
    back, _ = server.echo.ask([sent, beside]).get(PATIENCE)
    np.testing.assert_array_equal(np.concatenate(back), np.concatenate(sent))
    assert np.shares_memory(back[-1], back[-2])


def test_no_pickle_from_another_host_is_loaded_however_it_comes(meet):
    server, inner = meet()
    for method in (server.echo, inner.show):
        with pytest.raises(baton.Error, match="unpickle_from_hosts"):
            method.ask(fractions.Fraction(1, 2)).get(PATIENCE)
    with pytest.raises(baton.RefusedError, match="unpickle_from_hosts"):
        server.third.ask().get(PATIENCE)

    with pytest.raises(baton.Error, match="ZeroDivisionError: division by zero") as raised:
        server.divide.ask(0).get(PATIENCE)
    assert not isinstance(raised.value, ZeroDivisionError)

    sender, receiver = baton.channel(4)
    server.fill.tell(sender)
    assert receiver.recv(PATIENCE) == [1]
    with pytest.raises(baton.RefusedError):
        receiver.recv(PATIENCE)
    assert receiver.recv(PATIENCE) == [3]
    sender.send(fractions.Fraction(1, 2))
    assert receiver.recv(PATIENCE) == fractions.Fraction(1, 2)


def test_pickles_cross_when_told_to_and_children_inherit_that(meet):
    server, inner = meet(unpickle=True)
    assert inner.show.ask(fractions.Fraction(1, 2)).get(PATIENCE) == "Fraction(1, 2)"
    assert server.third.ask().get(PATIENCE) == fractions.Fraction(1, 3)
    with pytest.raises(ZeroDivisionError):
        server.divide.ask(0).get(PATIENCE)


def test_a_caller_without_a_certificate_is_told_nothing(tmp_path, address):
    baton.make_credentials(tmp_path)
    baton.configure(credentials=tmp_path)
    baton.listen(address)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    host, port = address.removeprefix("tls://").split(":")
    with (
        context.wrap_socket(socket.create_connection((host, int(port)), PATIENCE)) as caller,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
    ):
        caller.recv(1)


def test_the_commands_credentials_are_found_by_the_environment(tmp_path, address, monkeypatch):
    monkeypatch.delenv("BATON_CREDENTIALS", raising=False)
    with pytest.raises(baton.InvalidArgumentError, match="BATON_CREDENTIALS"):
        baton.listen(address)
    monkeypatch.setenv("BATON_CREDENTIALS", str(tmp_path))
    with pytest.raises(baton.InvalidArgumentError, match=r"ca\.crt"):
        baton.listen(address)
    command = [sys.executable, "-m", "baton", "credentials", tmp_path]
    made = subprocess.run(command, capture_output=True, text=True, env=python_environment())
    assert (made.returncode, made.stderr) == (0, "")
    assert "BATON_CREDENTIALS" in made.stdout
    baton.listen(address)
    with pytest.raises(baton.InvalidArgumentError, match="exists"):
        baton.make_credentials(tmp_path)


def test_what_pytorch_has_shared_crosses_as_a_copy(meet):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    tensor = torch.ones(3)
    tensor.untyped_storage()._share_fd_cpu_()
    for actor in meet():
        assert actor.double.ask(tensor).get(4 * PATIENCE).tolist() == [2, 2, 2]
    assert tensor.tolist() == [1, 1, 1]
