"""Under kills, each message of a training program is handled, fails to its caller or is logged."""

import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import chaos_training
import pytest
from support import is_gone, python_environment, scaled

SEED = int(os.environ.get("BATON_SEED", "1"))
LOSS = re.compile(r'^(\d+) messages? to "(\w+)" (?:was|were) lost', re.MULTILINE)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The journal's lines by their first word, and what the log reports lost for each actor."""
    print(f"BATON_SEED={SEED}")
    path = tmp_path_factory.mktemp("chaos") / "journal"
    program = subprocess.run(
        [sys.executable, chaos_training.__file__, str(SEED), str(scaled(40, 2000))],
        env={**python_environment(), "JOURNAL": str(path)},
        capture_output=True,
        text=True,
        timeout=scaled(300, 7200),
        check=False,
    )
    assert program.returncode == 0, program.stderr
    journal, lost = defaultdict(list), Counter()
    for kind, *words in map(str.split, Path(path).read_text().splitlines()):
        journal[kind].append([int(word) if word.isdigit() else word for word in words])
    for count, name in LOSS.findall(program.stderr):
        lost[name] += int(count)
    return journal, lost


def numbers(lines):
    return {line[0] for line in lines}


def kills_of(journal, name):
    return journal["killed"].count([name])


def test_no_value_is_wrong_and_nothing_happens_twice(run):
    journal, _ = run
    assert journal["wrong"] == []
    for kind in ("began", "scored", "took", "got"):
        assert 0 < len(journal[kind]) == len(numbers(journal[kind]))


def test_each_tell_is_handled_or_reported(run):
    journal, lost = run
    handled = numbers(journal["handled"])
    missing = Counter(name for number, name, _ in journal["told"] if number not in handled)
    assert missing
    for name in {name for _, name, _ in journal["told"]}:
        # A kill may come between a handler's last line and its return.
        assert missing[name] <= lost[name] <= missing[name] + kills_of(journal, name), name
    assert handled <= numbers(journal["scored"])


def test_a_restart_costs_only_the_message_in_hand(run):
    journal, _ = run
    handled = numbers(journal["handled"])
    cost = Counter(
        name for number, name, is_bad in journal["told"] if number not in handled and not is_bad
    )
    cost.update(name for _, name, outcome in journal["asked"] if outcome == "failed")
    del cost["lone"]
    assert all(count <= kills_of(journal, name) for name, count in cost.items()), cost
    kills = sum(name.startswith("kept") for (name,) in journal["killed"])
    assert cost.total() + len(journal["failed"]) <= kills > 0


def test_a_killed_reader_of_a_queue_costs_only_the_task_that_it_had(run):
    journal, _ = run
    ((left,),) = journal["left"]
    assert len(journal["put"]) - len(journal["got"]) - left <= kills_of(journal, "loader") > 0
    assert len(journal["got"]) <= journal["counted"][0][0] <= len(journal["took"])
    assert journal["loader"] == [[0]] * chaos_training.LOADERS


def test_a_stream_that_ends_without_an_error_is_whole(run):
    journal, _ = run
    assert {outcome for _, outcome in journal["episode"]} == {"finished", "cut"}
    finished = {steps for steps, outcome in journal["episode"] if outcome == "finished"}
    assert finished == {chaos_training.EPISODE}


def test_no_process_is_left(run):
    journal, _ = run
    pids = [pid for _, pid in journal["started"]] + [pid for _, pid in journal["took"]]
    assert all(map(is_gone, pids))
