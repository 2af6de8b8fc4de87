"""A run's greedy policy as an ONNX model, which is checked against the policy before it is written."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space
from torch import Tensor, nn

from agent_client.action_masks import KEY, choice_sizes, find_masks
from agent_client.agents.interfaces import ExportablePolicy, Policy
from agent_client.agents.masks import given
from agent_client.agents.registry import name_of
from agent_client.agents.task import Task
from agent_client.errors import InputError, StepwireError
from agent_client.observations import ObservationPart, nest, parts_of, read_parts
from agent_client.replay.records import Array
from agent_client.training.policy import read_trained
from env_service.common.files import atomic_write

OPSET = 18
CHECKED_BATCHES = (1, 255)
_TOLERANCE = 1e-4
_TIES = 2  # Observations at which rounding may tip a choice between actions of nearly equal value.


@dataclass(frozen=True)
class Exported:
    """Each input and output, as its name, type and shape."""

    inputs: list[str]
    outputs: list[str]


def export_policy(run_dir: str | Path, out: str | Path, *, best: bool = False) -> Exported:
    """Write a run's last policy, or its `best`, to `out`. The model takes raw observations and gives actions."""
    trained = read_trained(run_dir, best, lambda settings: replace(settings, device="cpu"))
    policy, task = trained.policy, trained.task
    if not isinstance(policy, ExportablePolicy):
        raise InputError(
            f"A policy of {name_of(trained.algorithm.settings)} cannot be exported: it has no method `greedy_actions` "
            "that chooses from one observation in torch alone. Use agent_client.load_policy."
        )
    graph = _Graph(policy, task)
    model = _traced(graph)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    _check(session, graph, policy)
    with atomic_write(Path(out), parents=True) as file:
        file.write(model)
    return Exported(*([_signature(port) for port in ports] for ports in (session.get_inputs(), session.get_outputs())))


class _Graph(nn.Module):
    """Takes a tensor for each part of the observation, then any masks of the info. Gives one for each action."""

    def __init__(self, policy: ExportablePolicy, task: Task) -> None:
        super().__init__()
        self.networks = nn.ModuleList(part for part in vars(policy).values() if isinstance(part, nn.Module))
        self.task = task
        self.parts = read_parts(task.observation_space)
        self._choose = policy.greedy_actions
        self.uses_masks = bool(getattr(policy, "uses_masks", False))
        observed = self.uses_masks and find_masks(task.action_space, self.nested(self.sample(1, False))) is not None
        self.takes_masks = self.uses_masks and not observed and bool(getattr(policy, "saw_masks", True))
        self.input_names = [_name("observation", part) for part in self.parts] + [KEY] * self.takes_masks
        with torch.no_grad():
            actions = self._actions([torch.from_numpy(array) for array in self.sample(2, self.takes_masks)])
        self.outputs = [part for part in parts_of(task.action_space) if _is_in(part, actions)]

    def sample(self, count: int, masks: bool) -> list[Array]:
        """Inputs at random. Floats are float32, since game engines have no others."""
        batched = copy.deepcopy(batch_space(spaces.Tuple(part.space for part in self.parts), count))
        batched.seed(count)
        with np.errstate(over="ignore"):
            arrays = [array.astype(np.float32) if array.dtype.kind == "f" else array for array in batched.sample()]
        if masks:
            arrays.append(np.random.default_rng(count).random((count, sum(choice_sizes(self.task.action_space)))) < 0.7)
        return arrays

    def nested(self, inputs: Any) -> Any:
        leaves = {part.keys: value for part, value in zip(self.parts, inputs, strict=False)}
        return nest(self.task.observation_space, leaves.get)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        actions = self._actions(inputs)
        return tuple(part.of(actions) for part in self.outputs)

    def _actions(self, inputs: Any) -> Any:
        observations, space = self.nested(inputs), self.task.action_space
        masks = None
        if self.takes_masks:
            masks = inputs[-1]
        elif self.uses_masks:
            masks = _observed_masks(space, observations, inputs[0].shape[0])
        if masks is not None:  # As in `find_masks`, a choice with no allowed value allows all.
            choices = masks.split_with_sizes(choice_sizes(space), dim=1)
            masks = torch.cat([choice | ~choice.any(dim=1, keepdim=True) for choice in choices], dim=1)
        return self._choose(observations, masks)


def _observed_masks(space: Space[Any], value: Any, count: int, within: bool = False) -> Tensor | None:
    """`find_masks` for tensors. `within` says that `value` is the mask, or a part of it."""
    if isinstance(value, dict) and KEY in value:
        value, within = value[KEY], True
    if isinstance(value, dict) and isinstance(space, spaces.Dict):
        found = {key: _observed_masks(part, value.get(key), count, within) for key, part in space.items()}
        if all(masks is None for masks in found.values()):
            return None
        free = {key: torch.ones(count, sum(choice_sizes(part)), dtype=torch.bool) for key, part in space.items()}
        return torch.cat([free[key] if masks is None else masks for key, masks in found.items()], dim=1)
    if value is None or not within or not choice_sizes(space):
        return None
    return torch.cat([part.flatten(1) != 0 for part in (value if isinstance(value, tuple) else [value])], dim=1)


def _traced(graph: _Graph) -> bytes:
    example = tuple(torch.from_numpy(array) for array in graph.sample(2, graph.takes_masks))
    batch = torch.export.Dim("batch")
    try:
        with _quiet():
            program = torch.onnx.export(
                graph.eval(),
                example,
                input_names=graph.input_names,
                output_names=[_name("action", part) for part in graph.outputs],
                opset_version=OPSET,
                dynamic_shapes=(tuple({0: batch} for _ in example),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise InputError(
            f"The policy cannot be exported, because torch cannot trace it: {cause} "
            "Its networks must use torch alone, and must not branch on a tensor's values."
        ) from error
    assert program is not None
    inputs = program.model.graph.inputs
    for unused in [value for value in inputs if not value.uses()]:  # Such as what a random seat sees.
        inputs.remove(unused)
    model: bytes = program.model_proto.SerializeToString()
    return model


def _check(session: Any, graph: _Graph, policy: Policy) -> None:
    wrong = 0
    for count in CHECKED_BATCHES:
        inputs = graph.sample(count, graph.takes_masks)
        observations, feed = graph.nested(inputs), dict(zip(graph.input_names, inputs, strict=True))
        masks = find_masks(graph.task.action_space, observations, feed) if graph.uses_masks else None
        expected = policy(observations, np.ones(count, bool), **given(masks))
        found = session.run(None, {port.name: feed[port.name] for port in session.get_inputs()})
        agree = np.ones(count, bool)
        for part, actions in zip(graph.outputs, found, strict=True):
            if actions.shape != (wanted := np.asarray(part.of(expected))).shape:
                raise StepwireError(f"The ONNX model gives actions of shape {actions.shape}, not {wanted.shape}.")
            # The model's float32 is finer than actions of float16.
            tolerance = max(_TOLERANCE, float(np.finfo(wanted.dtype).eps)) if wanted.dtype.kind == "f" else 0
            slack = tolerance * float(np.abs(wanted).max(initial=1))
            agree &= np.isclose(actions, wanted, rtol=0, atol=slack).all(axis=tuple(range(1, wanted.ndim)))
        wrong += count - int(agree.sum())
    if wrong > (0 if all(actions.dtype.kind == "f" for actions in found) else _TIES):
        raise StepwireError(
            f"The ONNX model disagrees with the policy at {wrong} of {sum(CHECKED_BATCHES)} random observations, so it "
            "was not written. `greedy_actions` and any encoder must compute what the policy does, with no state."
        )


def _is_in(part: ObservationPart, actions: Any) -> bool:
    return not part.keys or not isinstance(actions, dict) or part.keys[0] in actions


def _name(root: str, part: ObservationPart) -> str:
    return ".".join(map(str, (root, *part.keys)))


def _signature(port: Any) -> str:
    return f"{port.name}: {port.type.removeprefix('tensor(').removesuffix(')')} [{', '.join(map(str, port.shape))}]"


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings. What matters to the user is raised."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
