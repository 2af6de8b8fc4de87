import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from agent_client.errors import InputError
from agent_client.training.checkpoint import read_checkpoint, write_checkpoint
from tests.support.runs import differences


def test_any_nest_comes_back_bit_for_bit(tmp_path):
    rng = np.random.default_rng(0)
    dtypes = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
    shapes = [(), (0, 3), (3,), (2, 0), (2, 3, 1)]
    state = {
        "arrays": {name: [np.array(rng.random(shape) * 100).astype(name) for shape in shapes] for name in dtypes},
        "strided": np.arange(24.0).reshape(4, 6).T[::2],
        "a": {"b": np.zeros(1)},
        "a/b": np.ones(1),
        "torch": [torch.tensor(1.5), torch.arange(6).view(2, 3).T, torch.tensor([np.nan, -0.0])],
        "plain": [None, True, 0.1, -np.inf, "é\n", b"\x00\xff", b"", {}, [], rng.bit_generator.state],
    }
    write_checkpoint(tmp_path / "c", state)
    assert differences(read_checkpoint(tmp_path / "c"), state) == []
    assert list(read_checkpoint(tmp_path / "c", ["torch"])) == ["torch"]
    assert load_file(tmp_path / "c")["torch/0"] == 1.5


@pytest.mark.parametrize("value", [object(), np.array([None]), {1: 2}], ids=["object", "objects", "number key"])
def test_what_would_need_pickle_is_refused_by_its_path(tmp_path, value):
    with pytest.raises(TypeError, match="at outer/0/"):
        write_checkpoint(tmp_path / "c", {"outer": [value]})


def test_other_files_are_named_for_what_they_are(tmp_path):
    path = tmp_path / "c"
    write_checkpoint(path, {"x": np.zeros(100)})
    whole = path.read_bytes()
    for content, message in [
        (whole[:-1], "damaged or cut off"),
        (b"", "damaged or cut off"),
        (whole.replace(b'"version": "2"', b'"version": "7"'), "version 7"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_checkpoint(path)
    save_file({"x": np.zeros(1)}, path)
    with pytest.raises(InputError, match="not a stepwire checkpoint"):
        read_checkpoint(path)
