"""Safetensors files as other programs write them: every dtype, and shards."""

import json
import struct
import sys

import numpy as np
import pytest
from support import PATIENCE, finish, scaled, start_program

import baton

# For each of the format's narrow floats: its bits, and its name in ml_dtypes.
NARROW = {
    "BF16": (16, "bfloat16"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F6_E3M2": (6, "float6_e3m2fn"),
    "F6_E2M3": (6, "float6_e2m3fn"),
    "F4": (4, "float4_e2m1fn"),
}
BITS = {"BOOL": 8, "C64": 64, "F16": 16, "F32": 32, "F64": 64}
BITS |= {f"{sign}{bits}": bits for sign in "IU" for bits in (8, 16, 32, 64)}
BITS |= {dtype: bits for dtype, (bits, _) in NARROW.items()}
INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))


def noise(dtype, shape):
    size = int(np.prod(shape)) * BITS[dtype] // 8
    top = 2 if dtype == "BOOL" else 256
    return dtype, shape, np.random.default_rng(size).integers(0, top, size, np.uint8).tobytes()


def write(path, tensors, metadata=None):
    """`tensors` has each one's dtype, shape and bytes."""
    header, data = {} if metadata is None else {"__metadata__": metadata}, b""
    for name, (dtype, shape, raw) in tensors.items():
        offsets = [len(data), len(data) + len(raw)]
        header[name], data = {"dtype": dtype, "shape": shape, "data_offsets": offsets}, data + raw
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def read(path):
    """Undoes `write`, in the order of the bytes."""
    whole = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", whole)[0]
    header = json.loads(whole[8:start])
    header.pop("__metadata__", None)
    return {
        name: (each["dtype"], each["shape"], whole[start:][slice(*each["data_offsets"])])
        for name, each in sorted(header.items(), key=lambda item: item[1]["data_offsets"])
    }


def published(state):
    publisher, reader = baton.weights()
    return reader.wait_for(publisher.publish(state), PATIENCE)


def bytes_of(tensor):
    return tensor.contiguous().view(sys.modules["torch"].uint8).numpy().tobytes()


class Relay(baton.Actor):
    def republish(self, version):
        return published({name: array.copy() for name, array in version.arrays().items()})


def test_every_dtype_crosses_processes_and_is_saved_as_it_was(tmp_path):
    shapes = [[2, 8], [4, 3], [0, 5], [3, 0]]
    tensors = {f"{dtype} {shape}": noise(dtype, shape) for dtype in BITS for shape in shapes}
    loaded = baton.load_weights(write(tmp_path / "in", tensors))
    relay = baton.spawn(Relay)
    baton.save_weights(tmp_path / "out", relay.republish.ask(loaded).get(PATIENCE))
    assert read(tmp_path / "out") == tensors


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("shape", [[2, 8], [4, 3]])
def test_narrow_floats_reach_ml_dtypes_and_come_back(tmp_path, dtype, shape):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    bits, name = NARROW[dtype]
    tensor = noise(dtype, shape)
    loaded = baton.load_weights(write(tmp_path / "in", {"w": tensor}))
    array = baton.to_ml_dtypes(loaded.arrays()["w"])
    assert (array.dtype, list(array.shape)) == (getattr(ml_dtypes, name), shape)
    packed = int.from_bytes(tensor[2], "little")
    expected = [(packed >> bits * index) % (1 << bits) for index in range(array.size)]
    assert array.view(f"u{array.itemsize}").ravel().tolist() == expected

    baton.save_weights(tmp_path / "out", published({"w": np.asfortranarray(array)}))
    assert read(tmp_path / "out") == {"w": tensor}


def test_to_ml_dtypes_leaves_other_arrays_alone():
    for other in (np.zeros(2), np.zeros(2, [("mine", "u1")]), [1]):
        assert baton.to_ml_dtypes(other) is other


def test_floats_below_a_byte_that_no_file_can_hold_are_refused(tmp_path):
    sixes, pairs = np.dtype([("float6_e2m3fn", "u1")]), np.dtype([("float4_e2m1fn_x2", "u1")])
    for array, words in (
        (np.zeros(6, sixes), r"f6_e2m3\[6\] ends in the middle of a byte"),
        (np.full(4, 64, np.uint8).view(sixes), "0x40, but an f6_e2m3 takes only the low 6 bits"),
        (np.zeros((), pairs), "needs a dimension"),
    ):
        with pytest.raises(baton.InvalidArgumentError, match=words):
            baton.save_weights(tmp_path / "out", published({"w": array}))
    assert list(tmp_path.iterdir()) == []


def test_large_tensors_are_whole_across_threads_and_pieces(tmp_path):
    count = scaled(9, 200) << 20
    tensors = {"a": noise("U8", [count + 1]), "b": noise("F6_E2M3", [4, (1 << 20) + 1])}
    tensors |= {f"c{index}": noise("F32", [100_000 + index]) for index in range(12)}
    arrays = baton.load_weights(write(tmp_path / "in", tensors)).arrays()
    # Strided, and so written a few rows at a time, which end within a byte.
    arrays["b"] = baton.freeze(np.asfortranarray(arrays["b"]))
    baton.save_weights(tmp_path / "out", published(arrays))
    saved = read(tmp_path / "out")
    assert [name for name, tensor in tensors.items() if saved[name] != tensor] == []


def test_pytorch_gets_what_the_safetensors_package_gives_it(tmp_path):
    torch = pytest.importorskip("torch", minversion="2.8")
    reference = pytest.importorskip("safetensors.torch")
    tensors = {dtype.lower(): noise(dtype, [3, 8]) for dtype in BITS if not dtype.startswith("F6")}
    expected = reference.load_file(write(tmp_path / "in", tensors))
    reference.save_file(expected, tmp_path / "theirs", {"baton.version": "1"})

    loaded = baton.load_weights(tmp_path / "theirs")
    state = loaded.state_dict()
    described = [
        {name: (each.dtype, each.shape, bytes_of(each)) for name, each in tensors.items()}
        for tensors in (state, expected)
    ]
    assert described[0] == described[1]
    assert (state["f4"].dtype, state["f4"].shape) == (torch.float4_e2m1fn_x2, (3, 4))
    baton.save_weights(tmp_path / "ours", loaded)
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
    baton.save_weights(tmp_path / "ours", published(expected))  # Whose metadata says more.
    assert [*read(tmp_path / "ours").items()] == [*read(tmp_path / "theirs").items()]


def test_pytorch_refuses_the_floats_that_it_lacks_by_name(tmp_path):
    pytest.importorskip("torch")
    for dtype in ("F6_E2M3", "F4"):
        version = baton.load_weights(write(tmp_path / dtype, {"w": noise(dtype, [4, 3])}))
        with pytest.raises(baton.UnsupportedError, match=f"no dtype for {NARROW[dtype][1]}:"):
            version.state_dict()


@pytest.mark.parametrize(
    "name", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"]
)
def test_pytorchs_narrow_floats_are_replayed_and_batched_but_not_summed(tmp_path, name):
    torch = pytest.importorskip("torch", minversion="2.8")
    dtype = getattr(torch, name)
    row = torch.arange(1, 5, dtype=torch.uint8).view(dtype)

    replay = baton.replay(4)
    replay.insert({"x": row})
    sampled = replay.sample(2, as_torch=True, timeout=PATIENCE)[0]["x"]
    assert (sampled.dtype, sampled.shape, bytes_of(sampled)) == (dtype, (2, 4), b"\1\2\3\4" * 2)

    class Model(baton.Actor):
        @baton.batched(max_size=2, max_delay=PATIENCE)
        def act(self, rows):
            assert (rows.dtype, rows.shape) == (dtype, (2, 4))
            return rows

    model = baton.spawn(Model, options=baton.SpawnOptions(own_process=False))
    for future in [model.act.ask(row), model.act.ask(row)]:
        answer = future.get(PATIENCE)
        assert (answer.dtype, bytes_of(answer)) == (dtype, b"\1\2\3\4")

    with baton.Group(tmp_path / "job", 0, 1) as group:
        group.broadcast(row, 0)
        with pytest.raises(baton.InvalidArgumentError, match="has no sum: convert it to a wider"):
            group.all_reduce(row)


def write_index(path, weight_map):
    path.write_text(json.dumps({"metadata": {"total_size": 0}, "weight_map": weight_map}, indent=2))
    return path


@pytest.fixture
def sharded(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    first = {"z": noise("F32", [3]), "a": noise("U8", [5])}
    write(folder / FIRST, first, {"format": "pt", "part": "1"})
    write(folder / SECOND, {"m": noise("I16", [2, 2])}, {"format": "pt", "part": "2", "by": "me"})
    write_index(folder / INDEX, {"a": FIRST, "m": SECOND, "z": f"./{FIRST}"})
    return folder


def loaded_bytes(path):
    return {name: array.tobytes() for name, array in baton.load_weights(path).arrays().items()}


def test_shards_load_by_their_index_or_folder_or_through_links(sharded, tmp_path, monkeypatch):
    tensors = read(sharded / FIRST) | read(sharded / SECOND)
    expected = {name: raw for name, (_, _, raw) in tensors.items()}
    assert loaded_bytes(sharded) == loaded_bytes(sharded / INDEX) == expected
    assert baton.load_weights(sharded).metadata == {"format": "pt", "by": "me"}
    assert list(loaded_bytes(sharded / SECOND)) == ["m"]

    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(sharded.iterdir())):
        file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(f"../blobs/{number}")
    monkeypatch.chdir(sharded)
    assert loaded_bytes(sharded) == loaded_bytes(INDEX) == loaded_bytes(".") == expected


@pytest.mark.parametrize(
    ("weight_map", "words"),
    [
        ({"a": FIRST, "z": FIRST, "y": FIRST}, f'{FIRST}": it has no tensor "y", which the index'),
        ({"a": FIRST}, 'it has tensor "z", which the index does not list'),
        ({"a": FIRST, "z": SECOND}, f'it has tensor "z", which the index puts in "{SECOND}"'),
        ({"m": f"../model/{SECOND}"}, "is not within the index's folder"),
        ({"m": f"/{SECOND}"}, "is not within the index's folder"),
        ({"m": INDEX}, "is this a safetensors file"),
        ({"m": ""}, 'no file\'s name for tensor "m"'),
        ({"m": {"file": SECOND}}, 'no file\'s name for tensor "m"'),
        ([SECOND], "the weight_map is not a JSON object"),
        ({}, "has no tensors"),
    ],
)
def test_an_index_that_does_not_describe_its_shards_is_refused(sharded, weight_map, words):
    with pytest.raises(baton.MalformedError, match=words):
        baton.load_weights(write_index(sharded / INDEX, weight_map))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not valid JSON"),
        ('{\n"weight_map": {"m": "x",\n}}', "not valid JSON: parse error at line 3"),
        ('{"weight_map": {"m": "x", "m": "y"}}', 'has tensor "m" twice'),
        ('{"model": {"weight_map": {"m": "x"}}}', 'it has no "weight_map"'),
        ('{"weight_map": {"m": "x"}}\0', "has a NUL byte"),
        ('{"a": ' + "[" * 99, "nests deeper than the limit"),
        ("[]", "is not a JSON object"),
    ],
)
def test_a_broken_index_is_named_even_through_its_folder(sharded, text, words):
    (sharded / INDEX).write_text(text)
    with pytest.raises(baton.MalformedError, match=f'{INDEX}": .*{words}'):
        baton.load_weights(sharded)


def test_a_missing_shard_or_index_is_named(sharded):
    (sharded / SECOND).unlink()
    with pytest.raises(baton.NotFoundError, match=f'shard "{SECOND}": cannot open'):
        baton.load_weights(sharded)
    (sharded / INDEX).unlink()
    with pytest.raises(baton.NotFoundError, match=f'has the shard "{FIRST}", but no index'):
        baton.load_weights(sharded)


def fill_folder(folder, files):
    """`$` is ".safetensors", and `a>b` an index of the shard `b`. A tensor has its file's name."""
    for file in files.split():
        name, _, shard = file.replace("$", ".safetensors").partition(">")
        if shard:
            write_index(folder / name, {shard: shard})
        else:
            write(folder / name, {name: noise("U8", [1])})


DIFFUSERS = "diffusion_pytorch_model"


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ("adapter_model$ ._adapter_model$ optimizer.pt", "adapter_model$"),
        ("model-00001-of-00001$", "model-00001-of-00001$"),
        ("best-of-5$", "best-of-5$"),
        ("model$ model.fp16$", "model$"),
        ("model$ model$.index.json>model$", "model$"),
        ("consolidated$ model$.index.json>layers$ layers$", "layers$"),
        ("model$ model$.index.json>model-1-of-2$", "model$"),
        (f"{DIFFUSERS}$ {DIFFUSERS}.fp16$", f"{DIFFUSERS}$"),
        (f"{DIFFUSERS}$.index.json>a$ {DIFFUSERS}$.index.fp16.json>b$ a$ b$", "a$"),
        (f"{DIFFUSERS}$.index.fp16.json>b$ b$ old-1-of-3$", "b$"),
        (f"{DIFFUSERS}$.fp16.index.json>b$ b$", "b$"),
    ],
)
def test_a_folder_gives_its_only_checkpoint_or_the_default_one(tmp_path, files, chosen):
    fill_folder(tmp_path, files)
    assert list(loaded_bytes(tmp_path)) == [chosen.replace("$", ".safetensors")]


@pytest.mark.parametrize(
    ("files", "error", "words"),
    [
        ("a$ b$", ValueError, 'more than one checkpoint: .*"a.safetensors", "b.safetensors"'),
        ("model$ model$.index.json>a$ a$", ValueError, "more than one checkpoint"),
        ("head$ model-1-of-2$", ValueError, "more than one checkpoint"),
        ("head$ model$.index.json>a$", LookupError, 'shard "a.safetensors"'),
        ("pytorch_model.bin", LookupError, "no safetensors file or index"),
        ("model_index.json", LookupError, "give the subfolder"),
    ],
)
def test_a_folder_that_leaves_a_choice_or_none_is_refused(tmp_path, files, error, words):
    fill_folder(tmp_path, files)
    with pytest.raises(error, match=words):
        baton.load_weights(tmp_path)


def test_a_safetensors_file_may_have_the_name_of_an_index(tmp_path):
    assert list(loaded_bytes(write(tmp_path / INDEX, {"w": noise("U8", [1])}))) == ["w"]


def test_a_checkpoint_larger_than_the_pool_fails_and_names_a_size_that_does(tmp_path):
    path = write(
        tmp_path / "in", {str(size): noise("U8", [size]) for size in range(9000, 90000, 999)}
    )
    source = """
        import re, sys, baton
        baton.configure(pool_bytes=1 << 20)
        try:
            baton.load_weights(sys.argv[1])
        except baton.ExhaustedError as error:
            needed = int(re.search(r"need a pool of .*\\((\\d+) bytes", str(error))[1])
        baton.shutdown()
        baton.configure(pool_bytes=needed)
        print(len(baton.load_weights(sys.argv[1]).arrays()))
    """
    assert finish(start_program(tmp_path, source, path)) == (0, "82\n", "")


@pytest.mark.skipif(scaled(True, False), reason="importing Transformers takes long: BATON_SOAK=1")
def test_a_model_that_transformers_has_sharded_loads(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=2, n_embd=32, n_head=2)
    model = transformers.GPT2Model(config)
    expected = {name: bytes_of(tensor) for name, tensor in model.state_dict().items()}
    model.save_pretrained(tmp_path, max_shard_size="50KB")
    assert loaded_bytes(tmp_path) == expected
    model.save_pretrained(tmp_path)  # Which leaves the index of the shards that it removes.
    assert loaded_bytes(tmp_path) == expected
