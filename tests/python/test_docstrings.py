"""The examples in the docstrings of the public names give what they show."""

import doctest

import pytest

import baton
import baton.multiprocessing as mp

EXAMPLES = [
    example
    for package in (baton, mp)
    for name in package.__all__
    if getattr(value := getattr(package, name), "__module__", "").startswith("baton")
    for example in doctest.DocTestFinder().find(value, f"{package.__name__}.{name}", globs={})
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_gives_what_it_shows(example: doctest.DocTest) -> None:
    example.globs.update(baton=baton, __name__="example")
    # They all use the `Counter` that this one defines.
    exec(doctest.script_from_examples(baton.Actor.__doc__ or ""), example.globs)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
