from contextlib import ExitStack
from functools import partial

import pytest

from agent_client.agents.hmat.settings import HmatSettings
from agent_client.agents.lectr.settings import LectrSettings
from agent_client.agents.teaching.settings import ExpertSettings, Td3Settings, TeacherSettings
from agent_client.training.run import Run
from agent_client.training.run_folder import RunFolder


@pytest.fixture
def tiny(brief):
    """Settings with which a round takes a moment: two teams, three rounds a session."""
    return {
        **brief,
        "env": "stepwire/BoxPush-v0",
        "num_envs": 2,
        "rounds": 3,
        "warmup_rounds": 1,
        "judged_episodes": 2,
        "task": Td3Settings(batch_size=4),
        "expert": ExpertSettings(num_envs=2, rounds=2, warmup_rounds=1, updates=2, batch_size=4),
        "teacher": TeacherSettings(hidden=(8,), updates=2, critic_first=0, batch_size=2, epsilon=0.5),
    }


@pytest.fixture
def hmat(tiny):
    """A round is 2 teams × 6 steps, in 3 decisions."""
    return partial(HmatSettings, **tiny, time_limit=6, period=2, student_updates=2)


@pytest.fixture
def paper(hmat):
    return partial(hmat, teacher_reward="gain", trial_updates=2)


@pytest.fixture
def lectr(tiny):
    """A round is 2 teams × 4 steps."""
    return partial(LectrSettings, **tiny, time_limit=4, env_args=("boxes=2",))


@pytest.fixture
def start():
    """Makes a run's parts, and trains its experts."""
    with ExitStack() as stack:

        def start(settings):
            run = Run(settings, RunFolder(settings.run_dir), stack)
            for _ in range(settings.expert.rounds):
                assert run.source.play_round().transitions is None
            return run

        yield start
