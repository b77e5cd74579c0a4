"""The `baton` command, on Python's nodes. It is shown only this process and its descendants."""

import contextlib
import fcntl
import json
import os
import re
import resource
import select
import socket
import struct
import subprocess
import sys
import termios
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually, python_environment

import baton
import baton.multiprocessing as mp

COMMAND = Path(baton.__file__).parent / "_bin" / "baton"
HOSTILE = 'a"b\\c\nbaton_up 1\x1b[2J\u202e\x9b}{é'
ESCAPED = r'a"b\c\nbaton_up 1\x1b[2J\xe2\x80\xae\xc2\x9b}{é'
SAMPLE = re.compile(r'(\w+)(\{(?:\w+="(?:[^"\\\n]|\\["\\n])*",?)+\})? ([-+.e\d]+)')

pytestmark = pytest.mark.skipif(not COMMAND.exists(), reason="baton_cli has not been built")


class Partner(baton.Actor):
    def pid(self, _gift=None):
        return os.getpid()

    def begin(self, other):
        other.answer.ask(baton.context().ref).get()

    def answer(self, asker):
        asker.pid.ask().get()

    def outlive(self, other, _gift):
        baton.join(other)


def here(name):
    return baton.spawn(Partner, options=baton.SpawnOptions(name=name, own_process=False))


def watching(*words):
    return [COMMAND, *words, "--pid", str(os.getpid()), "--timeout", str(PATIENCE)]


def run(*words):
    return subprocess.check_output(watching(*words), timeout=2 * PATIENCE).decode()


def ps():
    return json.loads(run("ps", "--json", "--interval", "0"))


def waits_in(report):
    return [wait for mailbox in report["mailboxes"] for wait in mailbox["waits"]]


def samples_of(exposition):
    """By metric, having checked the format: each has one heading, and no series comes twice."""
    samples, current = {}, None
    for line in exposition.removesuffix("\n").split("\n"):
        if heading := re.fullmatch(r"# TYPE (\w+) (counter|gauge)", line):
            current = heading[1]
            assert current not in samples
            samples[current] = {}
        elif not line.startswith("# HELP "):
            name, labels, value = SAMPLE.fullmatch(line).groups()
            assert name == current and labels not in samples[name]
            samples[name][labels] = float(value)
    return samples


def test_deadlock_of_two_processes_is_named_in_every_format():
    first = baton.spawn(Partner, options=baton.SpawnOptions(name="first"))
    second = baton.spawn(Partner, options=baton.SpawnOptions(name="second"))
    pids = {first.pid.ask().get(PATIENCE), second.pid.ask().get(PATIENCE)}
    first.begin.tell(second)

    [cycle] = eventually(lambda: ps()["deadlocks"])
    assert {member["pid"] for member in cycle} == pids
    chain = r'deadlock +"(first|second)" \(\d+\) -> "\w+" \(\d+\) -> "\1"'
    eventually(lambda: re.search(chain, run("ps", "-i0")))
    eventually(lambda: samples_of(run("metrics"))["baton_deadlocks"][None] == 1)
    baton.kill(first)
    baton.kill(second)


def test_names_stay_text():
    actor = baton.spawn(Partner, options=baton.SpawnOptions(name=HOSTILE))
    twins = [here(HOSTILE), here(HOSTILE)]
    actor.pid.ask().get(PATIENCE)

    text = run("ps", "-i0")
    assert text.count(ESCAPED) == 1 + len(twins)
    assert text.replace("\n", "").isprintable()

    line = run("ps", "-i0", "--json")
    assert line.isascii() and line.removesuffix("\n").isprintable()
    assert [one["name"] for one in json.loads(line)["mailboxes"]].count(HOSTILE) == 3

    samples = samples_of(run("metrics"))
    label = 'name="' + ESCAPED.replace("\\", "\\\\").replace('"', '\\"') + '"'
    assert sum(label in labels for labels in samples["baton_mailbox_queued"]) == 3
    assert "baton_up" not in samples


def test_process_name_that_is_cut_inside_a_character_is_still_text():
    actor = baton.spawn(Partner, options=baton.SpawnOptions(name="é" * 8))
    pid = actor.pid.ask().get(PATIENCE)
    assert [node["name"] for node in ps()["nodes"] if node["pid"] == pid] == ["é" * 7 + "\ufffd"]
    assert "é" * 7 + r"\xc3" in run("ps", "-i0")
    assert "é" * 7 + r"\\xc3" in run("metrics")


def test_columns_line_up_around_wide_characters():
    _actors = [here("学習者"), here("worker")]
    rows = [line for line in run("ps", "-i0").splitlines() if " actor " in line]
    assert rows[0].index(" actor ") + len("学習者") == rows[1].index(" actor ")


def test_snapshot_of_an_array_is_a_copy_with_that_reason():
    actor = here("taker")
    actor.pid.ask(np.zeros(100_000, np.uint8)).get(PATIENCE)
    [node] = ps()["nodes"]
    assert node["copies"]["snapshot"] == {"count": 1, "bytes": 100_000}
    assert node["stats"].keys() == baton.stats().keys()


def test_every_released_flag_is_there_and_no_other():
    scope = "-p --pid --timeout"
    for command, flags in {
        "ps": f"{scope} -i --interval --json",
        "top": f"{scope} -i --interval --json -n --count",
        "trace": f"{scope} -d --duration -o --output --memory",
        "metrics": f"{scope} --listen",
        "doctor": "--json",
        "credentials": "",
    }.items():
        usage = subprocess.check_output([COMMAND, command, "--help"], text=True, timeout=PATIENCE)
        assert {*re.findall(r"(?<![\w-])--?[a-z]+", usage)} == {"-h", "--help", *flags.split()}


def test_every_released_json_key_is_there_and_no_other():
    holder, shared = baton.spawn(Partner), baton.share(np.zeros(8))
    holder.outlive.tell(here("idle"), shared)
    report = eventually(lambda: (seen := ps())["holdings"] and waits_in(seen) and seen)
    [node] = [one for one in report["nodes"] if one["pid"] == os.getpid()]
    wait, holding = waits_in(report)[0], report["holdings"][0]
    for entry, keys in [
        (report, "version nodes mailboxes deadlocks holdings"),
        (
            node,
            "node pid parent_pid name command state fault rate stats pools copies waiting_threads "
            "omitted",
        ),
        (node["pools"][0], "memory used_bytes reserved_bytes budget_bytes"),
        (
            report["mailboxes"][0],
            "node number pid name kind state for_seconds queued capacity rate taken restarts "
            "dropped waits method handlers methods",
        ),
        (wait, "for target"),
        (wait["target"], "node number pid name"),
        (holding, "holder owner memory blocks bytes owner_is_dead pinned_bytes"),
        (holding["holder"], "node pid"),
    ]:
        assert entry.keys() == {*keys.split()}
    baton.kill(holder)


def test_depth_of_a_multiprocessing_queue_is_shown():
    queue = mp.Queue(8)
    for item in range(5):
        queue.put(item)
    queue.get(timeout=PATIENCE)
    [home] = [one for one in ps()["mailboxes"] if one["name"] == "queue"]
    assert (home["queued"], home["taken"], home["capacity"]) == (4, 1, 8)


def test_configure_opts_out():
    baton.configure(inspectable=False)
    _actor = here("hidden")
    assert ps()["nodes"] == []
    assert "No node" in run("ps")


def test_top_streams_a_line_of_json_for_each_frame():
    _actor = here("idler")
    frames = [json.loads(line) for line in run("top", "--json", "-n2", "-i0.01").splitlines()]
    assert [frame["mailboxes"][0]["rate"] for frame in frames] == [None, 0]


def test_top_fits_its_terminal_and_puts_it_back():
    _actors = [here(f"worker{number}") for number in range(20)]
    ours, its = os.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 12, 120, 0, 0))
    before = termios.tcgetattr(its)

    def read_until(end):
        shown = b""
        while end not in shown:
            assert select.select([ours], [], [], PATIENCE)[0], shown
            shown += os.read(ours, 1)
        return shown

    with subprocess.Popen(watching("top"), stdin=its, stdout=its) as top:
        try:
            frame = read_until(b"\x1b[J")
            assert b"worker0" in frame and re.search(rb"and \d+ more", frame)
            assert frame.count(b"\n") == 11
            assert termios.tcgetattr(its) != before
            os.write(ours, b"q")
            read_until(b"\x1b[?1049l")
            assert top.wait(PATIENCE) == 0
            assert termios.tcgetattr(its) == before
        finally:
            top.kill()
            os.close(ours)
            os.close(its)


def test_top_can_be_left_while_it_waits_for_a_silent_node():
    namespace = os.stat("/proc/self/ns/pid").st_ino
    ours, its = os.openpty()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as mute:
        mute.bind(f"\0baton/{os.geteuid()}/inspect-{namespace}-{os.getpid()}-abc")
        mute.listen()
        command = [COMMAND, "top", "--pid", str(os.getpid()), "--timeout", "86400"]
        with subprocess.Popen(command, stdin=its, stdout=its) as top:
            try:
                assert select.select([mute], [], [], PATIENCE)[0]
                os.write(ours, b"q")
                assert top.wait(PATIENCE) == 0
            finally:
                top.kill()
                os.close(ours)
                os.close(its)


def test_metrics_are_served_on_loopback_past_clients_that_stall_or_send_garbage():
    held = baton.empty(4096, np.uint8)
    with subprocess.Popen(watching("metrics", "--listen", "0"), stdout=subprocess.PIPE) as server:
        try:
            announced = server.stdout.readline()
            address = "127.0.0.1", int(re.search(rb"//127\.0\.0\.1:(\d+)/metrics", announced)[1])

            def get(path):
                connection = HTTPConnection(*address, timeout=PATIENCE)
                connection.request("GET", path)
                with connection.getresponse() as response:
                    return response.status, response.read().decode()

            with socket.create_connection(address), socket.create_connection(address) as rude:
                rude.sendall(b"\xff" * 10_000)
                status, body = get("/metrics")
            assert status == 200
            assert list(samples_of(body)["baton_held_bytes"].values()) == [held.nbytes]
            assert get("/other")[0] == 404

            again = watching("metrics", "--listen", str(address[1]))
            assert b"in use" in subprocess.run(again, capture_output=True, timeout=PATIENCE).stderr
        finally:
            server.kill()


@pytest.mark.parametrize(("header", "count"), [(b"a" * 999, 20), (b"a", 1)], ids=["long", "slow"])
def test_metrics_client_is_dropped_if_its_whole_request_is_too_long_or_too_slow(header, count):
    with subprocess.Popen(watching("metrics", "--listen", "0"), stdout=subprocess.PIPE) as server:
        try:
            port = int(re.search(rb":(\d+)/metrics", server.stdout.readline())[1])
            with (
                socket.create_connection(("127.0.0.1", port), PATIENCE) as client,
                contextlib.suppress(ConnectionError),
            ):
                headers = b"Filler: %s\r\n" % header * count
                client.sendall(b"GET /metrics HTTP/1.1\r\n" + headers + b"\r\n" * (count > 1))
                for _ in range(int(PATIENCE)):
                    if select.select([client], [], [], 1)[0]:
                        break
                    client.sendall(headers)
                else:
                    pytest.fail("the server is still reading the request")
                assert b"200 OK" not in client.recv(100)
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("words", "code", "complaint"),
    [
        (["ps", "--interval", "nan"], 2, "seconds from 0"),
        (["top", "--interval", "0"], 2, "seconds from 0.01"),
        (["ps", "--pid", "0"], 2, "--pid"),
        (["metrics", "--listen", "127.0.0.1:65536"], 1, "port from 0 to 65535"),
    ],
)
def test_bad_option_is_named(words, code, complaint):
    result = subprocess.run(watching(*words), capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (code, "")
    assert complaint in result.stderr


def doctor(command, **options):
    result = subprocess.run(
        [*command, "doctor", "--json"], capture_output=True, timeout=2 * PATIENCE, **options
    )
    report = json.loads(result.stdout)
    assert (list(report), report["version"]) == (["version", "checks"], 1)
    return result.returncode, {one["check"]: one for one in report["checks"]}


def test_doctor_passes_this_machine_as_a_module_too():
    code, checks = doctor([sys.executable, "-m", "baton"], env=python_environment())
    assert code == 0
    assert {checks[name]["grade"] for name in ("memfd", "node", "inspection", "python")} == {"ok"}
    assert checks["node"]["remedy"] is None


def test_doctor_fails_when_no_node_starts_in_the_interpreter_alone():
    program = "import baton, baton.__main__ as m; baton.configure(pool_bytes=1 << 60); m.main()"
    code, checks = doctor([sys.executable, "-c", program], env=python_environment())
    assert (code, checks["node"]["grade"], checks["python"]["grade"]) == (1, "ok", "broken")
    assert "lower pool_bytes" in checks["python"]["found"]


def test_doctor_says_how_to_mend_each_limit():
    def restrict():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    code, checks = doctor([COMMAND], preexec_fn=restrict, env={**os.environ, "BATON_INSPECT": "0"})
    assert code == 1
    for name, grade, remedy in [
        ("descriptors", "limited", "hard limit"),
        ("file size", "broken", "ulimit -f unlimited"),
        ("inspection", "limited", "unset BATON_INSPECT"),
    ]:
        assert checks[name]["grade"] == grade and remedy in checks[name]["remedy"]
