import pytest

from agent_client import Connection, InputError
from agent_client.training.servers import still_there
from tests.support.runs import cli


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--env-args", "num_envs=3"], "cannot set num_envs"), (["--threads", "99999"], "--threads")]
)
def test_settings_that_would_reach_a_library_are_refused(server, tmp_path, capsys, flags, cause):
    assert cli("train", "dqn", "--env", "CartPole-v1", "--server", server, "--run-dir", tmp_path / "run", *flags) == 2
    assert cause in capsys.readouterr().err


def test_a_token_is_not_sent_to_the_server_that_a_folder_names(server, tmp_path):
    assert still_there(server, Connection()) == server
    with pytest.raises(InputError, match=f"--server {server}"):
        still_there(server, Connection(token_file=tmp_path / "token"))
