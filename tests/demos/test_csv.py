import re

import pytest

from agent_client import InputError
from agent_client.demos import load_demos
from tests.support.demo_files import contents

CLEAN = """episode_id,note,obs_0,obs_1,action,reward,done
0,café,0.125,-1234.5,1,1500,False
0,café,0.25,2.375,0,-0.5,True
0,café,0.5,3,,,
1,café,1.5,0.001,2,1,False
1,café,1.75,3.25,,,
"""
EPISODES = [
    ([[0.125, -1234.5], [0.25, 2.375], [0.5, 3]], [1, 0], [1500, -0.5], True),
    ([[1.5, 0.001], [1.75, 3.25]], [2], [1], False),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def load(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return contents(load_demos(tmp_path / "log.csv"))


SAVED = {
    "clean": CLEAN,
    "excel": CLEAN.replace("\n", "\r\n").replace("False", "FALSE").encode("utf-8-sig"),
    "code page": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": "sep=;\n" + GERMAN,
    "thousands points": GERMAN.replace("1500", "1.500").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1500", '"1,500"').replace("-1234.5", '"−1,234.5"'),
    "title": "State and action log\nObservations, run 3,,\n,,,,,,\n" + CLEAN + ",,,,,,\n\n",
    "typed header": CLEAN.replace("episode_id,", "Episode ID, ").replace("obs_", "Obs ").replace("reward", "REWARD"),
    "short rows": CLEAN.replace(",,,", ""),
    "no ids": re.sub(r"(?m)^\w+,", "", CLEAN),
    "text ids": CLEAN.replace("\n0,", "\nfirst,").replace("\n1,", "\nsecond,"),
    "joined logs": CLEAN.replace("\n1,café,1.5", "\n" + CLEAN.split("\n")[0] + "\n1,café,1.5"),
    "pandas": re.sub(r"café,([^,]*),([^,]*)", r'café,"[\1 \2]"', CLEAN).replace("obs_0,obs_1", "obs"),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_read_the_same(tmp_path, name):
    assert load(tmp_path, SAVED[name]) == EPISODES


def test_numbered_columns_are_ordered_by_number_as_savetxt_writes_them(tmp_path):
    numbers = sorted(map(str, range(11)))
    text = f"# {' '.join(f'state_feature_{n}' for n in numbers)} action\n{' '.join(numbers)} 1\n"
    assert load(tmp_path, text)[0][0][0] == list(range(11))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('obs,action\n"1,234",1\n', "line 2, obs: '1,234' is ambiguous"),
        ("obs;action\n1.234;1\n", "line 2, obs: '1.234' is ambiguous"),
        (GERMAN.replace("0,25", "0.25"), "ambiguous: the file has decimal points and commas"),
        (CLEAN.replace("0.25", "0,25"), "line 3: 8 cells under 7 column names"),
        (CLEAN.replace("0.25", "#DIV/0!"), "line 3, obs_0: '#DIV/0!' is not a number"),
        (CLEAN.replace("0.25", ""), "line 3, obs_0 to obs_1, column 0: expected a finite number"),
        (CLEAN.replace(",1,1500", ",,"), "line 2: action is empty"),
        (CLEAN.replace("3.25,,,", "3.25,,5,"), "line 6: action is empty"),
        (CLEAN.replace("1,café,1.75", ",café,1.75"), "line 6: episode_id is empty"),
        (CLEAN.replace("obs_1", "obs_2"), "obs_0, obs_2, one is missing"),
        (CLEAN.replace("note", "Reward"), "Reward, reward, one is missing or repeated"),
        (CLEAN.replace("obs_", "pos_"), "pos_0, pos_1.*--demos-columns observation="),
        (CLEAN.partition("\n")[0], "no rows"),
        ("0.5,1\n0.25,0\n", "no row of column names"),
        (CLEAN.encode("utf-16"), "UTF-16 text. Save it as CSV UTF-8"),
    ],
    ids=range(15),
)
def test_what_is_wrong_or_ambiguous_is_said(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"log\.csv.*{message}"):
        load(tmp_path, text)
