import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from agent_client.agents.encoders import Standardiser
from agent_client.agents.features import Features
from agent_client.agents.networks import mlp
from agent_client.agents.optimiser import Adam, NonFiniteError
from agent_client.errors import InputError
from tests.support.runs import differences

BOX = spaces.Box(-1, 1, (2, 3), np.float64)


@pytest.mark.parametrize(
    "space",
    [
        BOX,
        spaces.Box(0, 1, ()),
        spaces.Box(0, 255, (7, 7, 3), np.uint8),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-1, 5]]),
        spaces.Dict(b=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]), a=BOX),
    ],
    ids=str,
)
def test_a_batch_is_flattened_as_gymnasium_flattens_each(space):
    batched = batch_space(space, 5)
    batched.seed(0)
    batch = batched.sample()
    expected = np.array([spaces.flatten(space, one) for one in iterate(batched, batch)], np.float32)
    assert differences(Features(space, "mlp")(batch), expected) == []
    assert Features(space, "mlp").shape == expected.shape[1:]


def test_observations_of_no_fixed_size_are_refused():
    with pytest.raises(InputError, match="fixed size, which a Text space"):
        Features(spaces.Dict(mission=spaces.Text(5)))


def test_the_standardiser_minds_constant_and_rare_columns():
    data = np.stack([np.tile([1.0, 5.0], 500), np.full(1000, 7.0), np.arange(1000) == 0], axis=1)
    scaler = Standardiser(3)
    scaler.fit(data)
    assert scaler(torch.tensor([[5.0, 8.0, 1.0]]))[0].tolist() == pytest.approx([1, 1, 6], abs=0.01)


def test_adam_equals_torchs_plain_one_with_clipping():
    torch.manual_seed(0)
    ours, inputs = mlp([3, 8, 1]), torch.randn(16, 3)
    theirs = copy.deepcopy(ours)
    mine, plain = (
        Adam(ours.parameters(), 0.01, max_norm=2.0, weight_decay=0.1),
        torch.optim.Adam(theirs.parameters(), 0.01, weight_decay=0.1),
    )
    for scale in (100, 0.1, 30, 1):  # Some steps are clipped and some are not.
        mine.minimise(scale * (ours(inputs) - 1).square().mean())
        plain.zero_grad()
        (scale * (theirs(inputs) - 1).square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 2.0)
        plain.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_moments_of_a_dead_unit_never_turn_subnormal_and_the_steps_stay_the_same():
    ours, theirs = (torch.ones(2, requires_grad=True) for _ in range(2))
    mine, plain = Adam([ours], 0.01), torch.optim.Adam([theirs], 0.01, fused=True)
    for step in range(1_000):
        theirs.grad = torch.tensor([1.0, float(step == 0)])
        plain.step()
        mine.minimise(ours @ theirs.grad)
        assert not 0 < mine.state_dict()["first"][0][1] < torch.finfo().tiny
    assert 0 < plain.state[theirs]["exp_avg"][1] < torch.finfo().tiny
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("loss", [lambda w: (w * np.nan).sum(), lambda w: (w - 1).sqrt().sum()], ids=["loss", "slope"])
def test_a_non_finite_step_never_reaches_the_weights(loss):
    weights = torch.ones(3, requires_grad=True)
    with pytest.raises(NonFiniteError, match="non-finite"):
        Adam([weights], 0.1).minimise(loss(weights))
    assert weights.tolist() == [1, 1, 1]
