import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(("page", "says"), [("demonstrations.md", "101 -101.0 True"), ("shaping.md", "[(0, 1)")])
def test_the_python_on_a_page_runs(page, says, server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPWIRE_SERVER", server)
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert says in capsys.readouterr().out
