"""C++ messages of one name in different namespaces, and C++ enums, as Python meets them."""

import enum
from dataclasses import dataclass

import pytest
from support import PATIENCE

import baton

HERE = baton.SpawnOptions(own_process=False)


class Urgency(enum.IntEnum):
    LOW = 0
    HIGH = 1


@baton.message("{orders}Delete")
@dataclass
class DeleteOrder:
    urgency: int


class ForAny(baton.Actor):
    @baton.handles("Delete")
    def delete(self, request):
        return repr(request)


class ForEach(ForAny):
    @baton.handles(DeleteOrder)
    def delete_order(self, request):
        return "order"


@pytest.fixture
def deleter(peer):
    options = baton.SpawnOptions(dedicated_thread=True)
    deleter = baton.spawn_command([peer], actor="Deleter", options=options)
    yield deleter
    baton.stop(deleter)


def test_a_namespace_picks_one_of_two_handlers(deleter):
    user = baton.Record("Delete", id=7)
    assert deleter["{users}Delete"].ask(user).get(PATIENCE) == user
    assert deleter[DeleteOrder].ask(DeleteOrder(Urgency.HIGH)).get(PATIENCE) == DeleteOrder(1)
    with pytest.raises(baton.TypeMismatchError, match=r'Several have its name.*"\{users\}Delete"'):
        deleter["Delete"].ask(user).get(PATIENCE)
    with pytest.raises(baton.TypeMismatchError, match="expected users::Delete, found orders::"):
        deleter["{users}Delete"].ask(DeleteOrder(0)).get(PATIENCE)


def test_a_variant_goes_by_wire_names(deleter):
    for sent in (
        baton.Variant("Delete", baton.Record("Delete", id=7)),
        baton.Variant("Delete#2", DeleteOrder(1)),
    ):
        assert deleter["variant<Delete,Delete>"].ask(sent).get(PATIENCE) == sent


@pytest.mark.parametrize(("cls", "order"), [(ForAny, "DeleteOrder(urgency=1)"), (ForEach, "order")])
def test_a_handler_takes_every_namespace_that_has_none_of_its_own(deleter, cls, order):
    actor = baton.spawn(cls, options=HERE)
    forward = baton.Record("Forward", to_users=actor, to_orders=actor)
    assert deleter["Forward"].ask(forward).get(PATIENCE) == ["Record('Delete', id=7)", order]
