"""Classes of every kind that pickle knows, and a description of all that it keeps of a value."""

import collections
import dataclasses
import decimal
import enum
import functools
import struct
import sys
import types
import typing

import numpy as np
from mirror import describe_tensor

import baton

T = typing.TypeVar("T")


@dataclasses.dataclass(eq=False)
class Plain:
    content: object


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    content: object


@dataclasses.dataclass(slots=True)
class Slotted:
    content: object


class Tagged(Slotted):
    """With a slot that is no field, a private one, and one that stays empty."""

    __slots__ = ("__secret", "spare", "tag")

    def __init__(self, content):
        super().__init__(content)
        self.tag, self.__secret = content, 7


class Untagged(Slotted):
    __slots__ = ("spare",)


class Opened(Slotted):
    """With a `__dict__` beside its slot."""


@dataclasses.dataclass
class Window(collections.deque):
    content: object = None

    def __post_init__(self):
        self.append(self.content)


@dataclasses.dataclass
class Table(dict):
    content: object

    def __post_init__(self):
        self["key"] = self.content


@dataclasses.dataclass
class Namespace(types.SimpleNamespace):
    content: object = None


@dataclasses.dataclass
class RefusalError(Exception):
    content: object


@dataclasses.dataclass(init=False)
class Row(tuple):
    content: object

    def __new__(cls, items=()):
        return super().__new__(cls, items)

    def __init__(self, items=()):
        self.content = 1


@dataclasses.dataclass
class Generic(typing.Generic[T]):
    content: T


@dataclasses.dataclass
class Counted:
    """`__post_init__` must not run again."""

    content: object
    step: dataclasses.InitVar[int] = 2
    count: int = 0

    def __post_init__(self, step):
        self.count += step


@dataclasses.dataclass
class Defaulted:
    content: object
    never_set: int = dataclasses.field(default=3, init=False)


@dataclasses.dataclass
class Unfinished:
    content: object
    missing: int = dataclasses.field(init=False)


class Wrapping:
    """A descriptor that stores something else than it is given."""

    def __get__(self, instance, _owner):
        return None if instance is None else vars(instance)["content"][0]

    def __set__(self, instance, value):
        vars(instance)["content"] = [value]


class Doubling:
    def __get__(self, instance, _owner):
        return 1 if instance is None else vars(instance)["size"]

    def __set__(self, instance, value):
        vars(instance)["size"] = 2 * value


@dataclasses.dataclass
class Wrapped:
    content: object = Wrapping()


@dataclasses.dataclass
class Doubled:
    content: object
    size: int = Doubling()


@dataclasses.dataclass
class Computed:
    content: object
    size: int = dataclasses.field(init=False)


Computed.size = property(lambda _: 5)


@dataclasses.dataclass(frozen=True)
class Memoizing:
    content: object

    @functools.cached_property
    def twice(self):
        return [self.content, self.content]


@dataclasses.dataclass
class Made:
    """What `__new__` is given shows in the object's class."""

    content: object

    def __new__(cls, content=None, *, is_copy=False):
        return super().__new__(MadeAgain if is_copy else cls)

    def __getnewargs_ex__(self):
        return (), {"is_copy": True}


class MadeAgain(Made):
    def __getnewargs_ex__(self):
        return (), {}


class Pair(typing.NamedTuple):
    first: object
    second: object = 2


class NotedPair(Pair):
    pass


class MaskedPair(Pair):
    __slots__ = ()
    second = property(lambda _: "hidden")


class Box:
    def __init__(self, content):
        self.content = content


class List(list):
    pass


class Dict(dict):
    pass


class Tuple(tuple):
    pass


class Int(int):
    pass


class Float(float):
    pass


class Str(str):
    pass


class Bytes(bytes):
    pass


class Color(enum.Enum):
    RED = 1
    BLUE = "blue"
    CRIMSON = RED
    PAIR = (1, 2)
    TRUTH = 2.5


class Level(enum.IntEnum):
    HUGE = 2**70
    LOW = -1


class Mode(str, enum.Enum):
    FAST = "fast"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Bits(enum.IntFlag):
    ONE = 1


class Shown(enum.Enum):
    """Whose `value` is not what it is looked up by."""

    A = 1
    B = 2

    @property
    def value(self):
        return 3 - self._value_


def noted(value, note):
    value.note = note
    return value


def remembered(content):
    made = Memoizing(content)
    assert made.twice
    return made


# Each makes an object that holds its argument. These need no pickle if that needs none.
HOLDERS_WITH_A_FORM = [
    *(Plain, Frozen, Slotted, Untagged, Opened, Generic, Counted, Defaulted, Doubled, Computed),
    *(Memoizing, Pair, NotedPair, MaskedPair),
    lambda content: baton.Record("Unheard", content=content),
]
OTHER_HOLDERS = [
    *(Tagged, Window, Table, Namespace, RefusalError, Unfinished, Wrapped, Made, Box, remembered),
    lambda content: Row([content]),
    lambda content: Generic[int](content),
    lambda content: noted(NotedPair(1), content),
    lambda content: noted(Opened(1), content),
    lambda content: noted(List([content]), content),
    lambda content: noted(Dict(key=content), 1),
    lambda content: noted(Tuple([content]), 1),
    lambda content: noted(Int(3), content),
    lambda content: collections.OrderedDict(b=content, a=1),
    lambda content: collections.defaultdict(list, key=content),
    lambda content: collections.deque([content], 3),
    lambda content: types.SimpleNamespace(content=content),
    lambda content: functools.partial(max, content),
]
MEMBERS_WITH_A_FORM = [
    *(Color.RED, Color.BLUE, Color.CRIMSON, Level.LOW, Mode.FAST, Shown.A),
    *(Access(0), Access.READ | Access.WRITE, Bits(6), ~Bits.ONE),
]
OTHER_CONSTANTS = [
    *(Color.PAIR, Color.TRUTH, Level.HUGE, Float("nan"), Str("é"), Bytes(b"\0"), range(3)),
    *(decimal.Decimal("0.10"), Ellipsis, Plain, len, np.dtype("f2")),
]


def graph_of(value):
    """All that pickle keeps of `value`, as a list. What it holds twice is a number the second time.

    Arrays are compared by their elements, since Baton also keeps their views and flags.
    """
    lines, numbers, held = [], {}, []

    def visit(part):
        kind = type(part)
        lines.append(f"{kind.__module__}.{kind.__qualname__}")
        if (text := _text_of_constant(part)) is not None:
            lines.append(text)
        elif id(part) in numbers:
            lines.append(numbers[id(part)])
        else:
            numbers[id(part)] = len(numbers)
            held.append(part)
            text, contents = _contents_of(part)
            lines.append(text)
            for name, inner in [*contents, *sorted(_attributes_of(part).items())]:
                lines.append(name)
                visit(inner)
            lines.append("end")

    visit(value)
    return lines


def _text_of_constant(value):
    if type(value) is float:
        return struct.pack("d", value).hex()
    if isinstance(value, np.generic):
        return _text_of_elements(np.asarray(value))
    kinds = (type(None), bool, int, complex, str, bytes, range, decimal.Decimal, type(Ellipsis))
    is_named = isinstance(value, type | enum.Enum | np.dtype | types.BuiltinFunctionType)
    return ascii(value) if type(value) in kinds or is_named or value is _EMPTY else None


_EMPTY = ()


def _text_of_elements(array):
    # Padding, which a long double has too, is not kept by every copy.
    is_padded = array.dtype.names is not None or array.dtype.char in "gG"
    native = array.astype(array.dtype.newbyteorder("=")) if not array.dtype.isnative else array
    elements = ascii(native.tolist()) if is_padded else native.tobytes().hex()
    return f"{native.dtype!r} {array.shape} {elements}"


def _contents_of(value):
    torch = sys.modules.get("torch")
    if isinstance(value, np.ma.MaskedArray):
        return f"{value.tolist()} {value.fill_value} {value.dtype}", []
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return f"{value.shape}", enumerate(value.flat)
    if isinstance(value, np.ndarray):
        return _text_of_elements(np.asarray(value)), []
    if torch and isinstance(value, torch.Tensor):
        return describe_tensor(torch, value), []
    if isinstance(value, dict):
        entries = [part for entry in value.items() for part in entry]
        return f"{getattr(value, 'default_factory', '')}", enumerate(entries)
    if isinstance(value, list | tuple | collections.deque):
        return f"{getattr(value, 'maxlen', '')}", enumerate(value)
    if isinstance(value, set | frozenset):
        return f"{sorted(str(graph_of(item)) for item in value)}", []
    if isinstance(value, functools.partial | Exception):
        return "", enumerate(value.args)
    return ascii(value) if isinstance(value, int | float | str | bytes | bytearray) else "", []


def _attributes_of(value):
    if isinstance(value, np.ma.MaskedArray):
        return {}
    attributes = dict(getattr(value, "__dict__", {}))
    attributes.pop("__orig_class__", None)
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            is_slot = isinstance(slot, types.MemberDescriptorType) and "__slots__" in vars(base)
            if is_slot and hasattr(value, name):
                attributes[f"slot {name}"] = getattr(value, name)
    return attributes
