import pytest


@pytest.fixture
def brief(server, tmp_path):
    """The settings that every short run of any learner has."""
    return {"server": server, "run_dir": tmp_path / "run", "hidden": (8,), "eval_episodes": 0}
