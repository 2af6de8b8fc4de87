"""Objects of extensions whose state has a public way in and out. They are known by name, so nothing is imported."""

import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from env_service.host.state.image import checksum
from env_service.wire.errors import InputError

EMULATOR = "ale_py._ale_py.ALEInterface"
SIMULATION = "mujoco._structs.MjData"

_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
# Left by MuJoCo's last step, and not a function of the state after it. Environments read them before they step again.
_POSES = ("xpos", "xquat", "xmat", "xipos", "site_xpos")
_FIELDS: dict[tuple[type, str], list[str]] = {}


@dataclass(frozen=True)
class Native:
    save: Callable[[Any], Any]
    """Gives plain data."""
    load: Callable[[Any, Any], object]
    create: Callable[[Any], Any] | None = None
    """Makes a new object that can load this state."""
    partial: bool = False
    """What `save` gives is all that outlives a reset, but not all that a next step depends on."""


def new_bit_generator(state: dict[str, Any]) -> Any:
    if (name := state["bit_generator"]) not in _BIT_GENERATORS:
        raise InputError(f"The generator {name!r} is not one of NumPy's.")
    return getattr(np.random, name)(0)


def _save_generator(generator: np.random.Generator) -> Any:
    """With the seed sequence, from which `spawn` makes its children."""
    state, sequence = dict(generator.bit_generator.state), generator.bit_generator.seed_seq
    if isinstance(sequence, np.random.SeedSequence):
        state["sequence"] = sequence.entropy, sequence.spawn_key, sequence.n_children_spawned
    return state


def _load_generator(generator: Any, state: Any) -> None:
    generator.bit_generator.state = state
    if "sequence" in state:
        entropy, key, spawned = state["sequence"]
        sequence = np.random.SeedSequence(entropy, spawn_key=key, n_children_spawned=spawned)
        try:
            generator.bit_generator.__setstate__((state, sequence))
        except (TypeError, ValueError):  # NumPy 1 takes a sequence only in the constructor.
            generator.bit_generator.__init__(sequence)
            generator.bit_generator.state = state


def _save_random(generator: random.Random) -> Any:
    version, words, gauss = generator.getstate()
    return version, np.array(words[:-1], np.uint32), words[-1], gauss


def _load_random(generator: random.Random, state: Any) -> None:
    version, words, position, gauss = state
    generator.setstate((version, (*words.tolist(), position), gauss))


def _save_simulation(data: Any) -> Any:
    mujoco = sys.modules["mujoco"]
    parts = mujoco.mjtState.mjSTATE_INTEGRATION
    state = np.empty(mujoco.mj_stateSize(data.model, parts))
    mujoco.mj_getState(data.model, data, state, parts)
    return state, {name: getattr(data, name) for name in _POSES}


def _load_simulation(data: Any, state: Any) -> None:
    mujoco = sys.modules["mujoco"]
    mujoco.mj_setState(data.model, data, state[0], mujoco.mjtState.mjSTATE_INTEGRATION)
    _load_fields(data, _POSES, state[1])


def _fields(struct: Any, kind: str) -> dict[str, Any]:
    """Those that are not empty, and have this kind of dtype."""
    if (type(struct), kind) not in _FIELDS:
        values = {name: getattr(struct, name) for name in dir(struct) if not name.startswith("_")}
        _FIELDS[type(struct), kind] = [
            name
            for name, value in values.items()
            if isinstance(value, int | float | np.ndarray) and np.asarray(value).dtype.kind == kind
        ]
    return {name: value for name in _FIELDS[type(struct), kind] if np.size(value := getattr(struct, name))}


def _save_model(model: Any) -> Any:
    """Its integers include sizes and addresses, which a client must not set. So they are only compared."""
    integers = [np.ravel(value) for struct in (model, model.opt) for value in _fields(struct, "i").values()]
    return _fields(model, "f"), _fields(model.opt, "f"), checksum(np.concatenate(integers))


def _load_model(model: Any, state: Any) -> None:
    for struct, values in zip((model, model.opt), state[:2], strict=True):
        _load_fields(struct, _fields(struct, "f"), values)


def _load_fields(struct: Any, names: Any, values: dict[str, Any]) -> None:
    for name in names:
        if not np.array_equal(getattr(struct, name), values[name]):
            setattr(struct, name, values[name])


def save_emulator(emulator: Any) -> Any:
    return np.frombuffer(emulator.cloneState(include_rng=True).serialize(), np.uint8)


def load_emulator(emulator: Any, state: Any) -> None:
    emulator.restoreState(sys.modules["ale_py"].ALEState(bytes(state)))


def _load_tensor(tensor: Any, state: Any) -> None:
    tensor.detach().copy_(tensor.new_tensor(state))


def _load_sequence(sequence: Any, state: Any) -> None:
    del sequence[:]
    sequence.extend(state)


_PYGAME_SHAPE = Native(list, lambda shape, state: shape.update(*state))

NATIVES = {
    "numpy.random._generator.Generator": Native(
        _save_generator,
        _load_generator,
        lambda state: np.random.Generator(new_bit_generator(state)),
    ),
    "numpy.random.mtrand.RandomState": Native(
        lambda generator: generator.get_state(legacy=False),
        lambda generator, state: generator.set_state(state),
        lambda state: np.random.RandomState(new_bit_generator(state)),
    ),
    "random.Random": Native(_save_random, _load_random, lambda _: random.Random(0)),
    "builtins.bytearray": Native(list, _load_sequence, lambda _: bytearray()),
    "array.array": Native(list, _load_sequence),
    SIMULATION: Native(_save_simulation, _load_simulation, partial=True),
    "mujoco._structs.MjModel": Native(_save_model, _load_model),
    EMULATOR: Native(save_emulator, load_emulator, partial=True),
    "pygame.rect.Rect": _PYGAME_SHAPE,
    "pygame.rect.FRect": _PYGAME_SHAPE,
    "pygame.math.Vector2": _PYGAME_SHAPE,
    "pygame.math.Vector3": _PYGAME_SHAPE,
    "torch.Tensor": Native(lambda tensor: tensor.numpy(force=True), _load_tensor),
    "torch._C.Generator": Native(
        lambda generator: generator.get_state().numpy(),
        lambda generator, state: generator.set_state(sys.modules["torch"].from_numpy(state)),
    ),
}
