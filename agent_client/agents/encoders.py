"""The first layers of a network, chosen from the observation space or named by the user."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from agent_client.action_masks import choice_sizes
from agent_client.agents.features import Features, has_channels_last, sides_of
from agent_client.errors import InputError
from agent_client.observations import ObservationPart
from agent_client.replay.records import Array
from env_service.wire.errors import did_you_mean

EncoderFactory = Callable[[Any], nn.Module]
"""From a Box, or a Dict or Tuple of them, to a module that takes float32 batches of it to (batch, features)."""

Packed = Tensor | Sequence[Tensor]
"""A batch as `Features` packs it, or else its blocks, apart."""

ENTRY_POINTS = "stepwire.encoders"
BUILT_IN = ("auto", "mlp", "v1")
_CLIP = 10.0
_LARGEST_GRID = 25  # MiniGrid's bytes are codes and not brightness, though their bounds are those of pixels.
_TYPES = {"float32": torch.float32, "uint8": torch.uint8, "int8": torch.int8}
_registered: dict[str, EncoderFactory] = {}


class Encoder(nn.Module):
    """Takes a tensor of `features(observations)` to float32 (batch, size)."""

    features: Features
    size: int
    summary: str

    def fit(self, states: Array) -> None:
        """Set the inputs' scale from packed observations. Call it once: a moving scale shifts what has been learned."""

    def track(self, states: Array, share: float) -> None:
        """Move a vector's scale to a pool of which `states` are `share`.

        Call it first with 1, which is `fit`. Grids and the user's own encoders keep that first fit.
        """
        if share == 1:
            self.fit(states)

    def pack(self, observations: Any) -> Any:
        """`features(observations)` for tensors, in operations that ONNX has. Only this encoder can read the result."""
        features = self.features
        blocks = [flattened(features, observations)] if features.flat else []
        blocks += [part.of(observations).float() for part in features.spatial]
        return blocks[0] if len(blocks) == 1 else blocks


class Standardiser(Encoder):
    """Centres and scales the last axis."""

    mean: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.summary = f"{size:,} numbers, standardised"
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit(self, states: Array) -> None:
        self.scale.fill_(1)
        self.track(states, 1)

    def track(self, states: Array, share: float) -> None:
        # The range keeps a rarely set flag from being magnified. A constant column is left at its own scale.
        values = states.astype(np.float64)
        spread = np.maximum(values.std(axis=0), np.ptp(values, axis=0) / 6)
        mean, scale = (buffer.cpu().double().numpy() for buffer in (self.mean, self.scale))
        new_mean, new_scale = values.mean(axis=0), np.where(spread > 1e-6, spread, scale)
        variance = (1 - share) * (scale**2 + share * (new_mean - mean) ** 2) + share * new_scale**2
        self.mean.copy_(torch.from_numpy((1 - share) * mean + share * new_mean))
        self.scale.copy_(torch.from_numpy(np.sqrt(variance)))

    def forward(self, states: Tensor) -> Tensor:
        return (states - self.mean).div_(self.scale).clamp_(-_CLIP, _CLIP)


class ConvEncoder(Encoder):
    """The convolutions of Mnih et al. 2015, or fewer and smaller ones for a small input. Frames count as channels.

    Pixels are divided by 255, values from 0 to 1 stay as they are, and others are standardised by channel.
    """

    def __init__(self, part: ObservationPart, encoder: str, bottleneck: int | None) -> None:
        super().__init__()
        space, sides = part.space, sides_of(part.shape, encoder)
        self._channels_last = has_channels_last(part.shape, encoder)
        low, high = (space.low.min(), space.high.max()) if isinstance(space, spaces.Box) else (0, 1)
        self._pixels = _are_pixels(part, encoder)
        # A grid's output has its channels last in memory too, and another order would copy it in both passes.
        # Images keep the order of the first release, whose actors load these weights.
        self._interleaved = self._channels_last and len(part.shape) == 3 and not self._pixels
        blank = self._planes(torch.zeros(1, *part.shape))
        channels = blank.shape[1]
        self.standardiser = None if self._pixels or (low >= 0 and high <= 1) else Standardiser(channels)
        if min(sides) >= 36:
            convolutions = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
        else:
            convolutions = [(16, 3, 1), (32, 3, 2)] if self._pixels or min(sides) > 12 else [(16, 3, 1)]
        self.layers = nn.Sequential()
        for filters, kernel, stride in convolutions:
            self.layers.extend([nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)])
            channels = filters
        self.size = int(self.layers(blank).numel())
        if bottleneck:
            self.layers.extend([nn.Flatten(), *_bottleneck(self.size, bottleneck)])
            self.size = bottleneck
        self.summary = (
            f"{'an image' if self._pixels else 'a grid'} of {'×'.join(map(str, part.shape))} through convolutions "
            f"({', '.join(str(filters) for filters, _, _ in convolutions)} filters)"
        )

    def fit(self, states: Array) -> None:
        if self.standardiser is not None:
            some = states[:: -(-states.size // 2**22)]  # All of a replay's images would take gigabytes as float64.
            self.standardiser.fit(self._planes(torch.tensor(some)).movedim(1, -1).flatten(0, 2).numpy())

    def forward(self, states: Tensor) -> Tensor:
        planes = self._planes(states)
        if self.standardiser is not None:
            planes = self.standardiser(planes.float().movedim(1, -1)).movedim(-1, 1)
        encoded: Tensor = self.layers(planes / 255 if self._pixels else planes.float())
        return (encoded.movedim(1, -1) if self._interleaved else encoded).flatten(1)

    def _planes(self, images: Tensor) -> Tensor:
        images = images.movedim(-1, -3) if self._channels_last else images
        return images.unsqueeze(1) if images.ndim == 3 else images.flatten(1, -3)


class JoinedEncoder(Encoder):
    """An encoder for each block, side by side."""

    def __init__(self, branches: Sequence[Encoder]) -> None:
        super().__init__()
        self.branches: Any = nn.ModuleList(branches)
        self.size = sum(branch.size for branch in branches)
        self.summary = " + ".join(branch.summary for branch in branches)

    def fit(self, states: Array) -> None:
        for branch, block in zip(self.branches, unpack(self.features, torch.as_tensor(states)), strict=True):
            branch.fit(block.numpy())

    def track(self, states: Array, share: float) -> None:
        for branch, block in zip(self.branches, unpack(self.features, torch.as_tensor(states)), strict=True):
            branch.track(block.numpy(), share)

    def forward(self, states: Packed) -> Tensor:
        blocks = unpack(self.features, states)
        return torch.cat([branch(block) for branch, block in zip(self.branches, blocks, strict=True)], dim=1)


class CustomEncoder(Encoder):
    """A user's module. It stays in eval mode, so that acting is repeatable and a resume is exact."""

    def __init__(self, name: str, features: Features, bottleneck: int | None) -> None:
        super().__init__()
        self.features = features
        boxes = {part.keys: _box_of(part) for part in features.parts}
        factory = _factory_named(name)
        try:
            self.module = factory(_nest(features.space, boxes, spaces.Dict, spaces.Tuple))
            if not isinstance(self.module, nn.Module):
                raise TypeError(f"it made a {type(self.module).__name__}, and not a torch.nn.Module")
            blank = torch.from_numpy(np.zeros((2, *features.shape), features.dtype))
            with torch.no_grad():
                shape = tuple(self.module.eval()(self._observations(blank)).shape)
        except Exception as error:
            raise InputError(
                f"--encoder {name} must take the observation space and make a module for batches of "
                f"{features.space}. It failed with {type(error).__name__}: {error}"
            ) from error
        if len(shape) != 2 or shape[0] != 2:
            raise InputError(f"--encoder {name} must give (batch, features), but for a batch of 2 it gave {shape}.")
        narrowed = bottleneck is not None and shape[1] > bottleneck
        self.narrowing = nn.Sequential(*_bottleneck(shape[1], bottleneck) if bottleneck and narrowed else ())
        self.size = bottleneck if bottleneck and narrowed else shape[1]
        self.summary = f"the encoder {name}"

    def fit(self, states: Array) -> None:
        module: Any = self.module
        if hasattr(module, "fit"):
            device = next(iter(module.state_dict().values()), torch.empty(0)).device
            with torch.no_grad():
                module.fit(self._observations(torch.as_tensor(states, device=device)))

    def forward(self, states: Packed) -> Tensor:
        encoded: Tensor = self.narrowing(self.module(self._observations(states)))
        return encoded

    def _observations(self, states: Packed) -> Any:
        features = self.features
        # Copies, because the module may work in place, and the batch is read again.
        blocks = [block.to(torch.float32, copy=True) for block in unpack(features, states)]
        flat = (
            blocks.pop(0).split_with_sizes([spaces.flatdim(part.space) for part in features.flat], 1)
            if features.flat
            else ()
        )
        parts = zip([*features.flat, *features.spatial], [*flat, *blocks], strict=True)
        return _nest(features.space, {part.keys: x.reshape(-1, *part.shape) for part, x in parts}, dict, tuple)


def make_encoder(space: Space[Any], name: str = "auto", *, bottleneck: int | None = None) -> Encoder:
    """The encoder that `--encoder name` means for observations of `space`.

    With `bottleneck`, learned features are cut down to so many bounded ones. A critic needs that, because thousands
    of unbounded features would drown the action that is joined to them.
    """
    features = Features(space, name)
    if name not in BUILT_IN:
        return CustomEncoder(name, features, bottleneck)
    branches: list[Encoder] = [Standardiser(features.flat_size)] if features.flat else []
    branches += [ConvEncoder(part, name, bottleneck) for part in features.spatial]
    encoder = branches[0] if len(branches) == 1 else JoinedEncoder(branches)
    encoder.features = features
    return encoder


def is_as_in_v1(space: Space[Any], name: str) -> bool:
    """Whether `name` chooses, for `space`, the very encoder that "v1" makes."""
    if name != "auto":
        return name == "v1"
    spatial = Features(space, name).spatial
    return spatial == Features(space, "v1").spatial and all(
        _are_pixels(part, name) and has_channels_last(part.shape, name) == has_channels_last(part.shape, "v1")
        for part in spatial
    )


def register_encoder(name: str, factory: EncoderFactory) -> None:
    """Make `--encoder name` mean `factory`. An entry point in the group `stepwire.encoders` does the same."""
    if name in BUILT_IN or not name or ":" in name:
        raise InputError(f"An encoder's name cannot be empty, hold a colon or be one of {', '.join(BUILT_IN)}.")
    # A notebook that runs a cell again has a new class in the same place.
    if name in _registered and _path_of(_registered[name]) != _path_of(factory):
        raise InputError(f"An encoder named {name} is already registered. Choose another name.")
    _registered[name] = factory


def registered_path(name: str) -> str | None:
    """MODULE:NAME of what `register_encoder` was given under `name`, if that has one."""
    path = _path_of(_registered[name]) if name in _registered else None
    return None if path is None or "<" in path else path


def _path_of(factory: Any) -> str:
    return f"{factory.__module__}:{factory.__qualname__}" if hasattr(factory, "__qualname__") else f"<{id(factory)}>"


def flattened(features: Features, observations: Any) -> Tensor:
    """The vector that `features` makes of the flat parts, from tensors."""
    return torch.cat([_flattened(part.space, part.of(observations)) for part in features.flat], dim=1)


def unpack(features: Features, states: Packed) -> Sequence[Tensor]:
    """A packed batch as its blocks."""
    if not isinstance(states, Tensor):
        return states
    if len(features.blocks) == 1:
        return [states]
    raws = zip(states.split_with_sizes(features.frame_bytes, dim=2), features.segments, strict=True)
    parts, flat = [bytes_as(raw, dtype) for raw, (_, dtype) in raws], len(features.flat)
    blocks = [torch.cat(parts[:flat], dim=1), *parts[flat:]] if flat else parts
    return [block.reshape(-1, *shape) for block, (shape, _) in zip(blocks, features.blocks, strict=True)]


def bytes_as(rows: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Rows of bytes as the values that they hold. Floats must be aligned, which takes a copy."""
    if dtype.itemsize == 1:
        return rows.view(_TYPES[dtype.name])
    return rows.flatten().clone().view(_TYPES[dtype.name]).view(len(rows), -1)


def describe_network(policy: Any) -> str:
    """One line on a policy's encoders and perceptrons, and its number of parameters."""
    found = [policy] if isinstance(policy, nn.Module) else getattr(policy, "__dict__", {}).values()
    modules = nn.ModuleList(part for part in found if isinstance(part, nn.Module))
    count = sum(parameter.numel() for parameter in modules.parameters())
    return "; ".join([*dict.fromkeys(_summaries(modules)), f"{count:,} parameters"])


def _summaries(module: nn.Module) -> Iterator[str]:
    linear = [layer for layer in module.children() if isinstance(layer, nn.Linear)]
    if isinstance(summary := getattr(module, "summary", None), str):
        yield summary
    elif isinstance(module, nn.Sequential) and linear:
        yield from (part.summary for part in module.children() if isinstance(part, Encoder))
        yield "MLP " + "-".join(map(str, [linear[0].in_features, *(layer.out_features for layer in linear)]))
    else:
        for child in module.children():
            yield from _summaries(child)


def _flattened(space: Space[Any], batch: Tensor) -> Tensor:
    rows = batch.reshape(batch.shape[0], -1)
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return rows.float()
    sizes, starts = choice_sizes(space), np.ravel(space.start).tolist()
    columns = [column for column, size in enumerate(sizes) for _ in range(size)]
    values = [start + value for start, size in zip(starts, sizes, strict=True) for value in range(size)]
    return (rows[:, columns].long() == torch.tensor(values, device=rows.device)).float()


def _are_pixels(part: ObservationPart, encoder: str) -> bool:
    space = part.space
    bright = isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.high.max() == 255
    return encoder == "v1" or (bright and max(sides_of(part.shape, encoder)) > _LARGEST_GRID)


def _bottleneck(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.Tanh()]


def _factory_named(name: str) -> EncoderFactory:
    if name in _registered:
        return _registered[name]
    installed = entry_points(group=ENTRY_POINTS)
    if ":" not in name and name not in installed.names:
        known = [*BUILT_IN, *_registered, *sorted(installed.names)]
        raise InputError(
            f"There is no encoder {name!r}.{did_you_mean(name, known)} Give MODULE:NAME, or one of {', '.join(known)}, "
            "or --import the module that registers it."
        )
    try:
        factory: EncoderFactory = pkgutil.resolve_name(name) if ":" in name else installed[name].load()
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--encoder {name} cannot be imported: {error}. Install it, or add --import.") from None
    # Checked before the call, because the name and the space may both come from somebody else's run folder.
    if ":" in name and not _makes_module(factory):
        raise InputError(
            f"--encoder {name} must be a subclass of torch.nn.Module, or a function annotated `-> nn.Module`. "
            "Give any other factory a name with register_encoder."
        )
    return factory


def _makes_module(factory: Any) -> bool:
    with suppress(TypeError, NameError):
        made = inspect.get_annotations(factory, eval_str=True).get("return") if inspect.isfunction(factory) else factory
        return isinstance(made, type) and issubclass(made, nn.Module)
    return False


def _box_of(part: ObservationPart) -> spaces.Box:
    if isinstance(part.space, spaces.Box):
        return part.space
    return spaces.Box(0, 1, part.shape, np.float32)


def _nest(space: Space[Any], leaves: dict[tuple[Any, ...], Any], as_dict: Any, as_tuple: Any, *keys: Any) -> Any:
    """`leaves` in the shape of `space`, without the parts that have none."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return leaves.get(keys)
    inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    items = [(key, _nest(part, leaves, as_dict, as_tuple, *keys, key)) for key, part in inner]
    if not (items := [(key, value) for key, value in items if value is not None]):
        return None
    return as_dict(items) if isinstance(space, spaces.Dict) else as_tuple([value for _, value in items])
