import stat

import pytest

import envwire
from envwire import Client, InvalidRequest
from envwire_server import keys
from envwire_server.config import load_config
from tests.support import ROOT, serve


def load(tmp_path, text, **flags):
    (tmp_path / "envs.toml").write_bytes(text.encode())
    return load_config([], catalogue=tmp_path / "envs.toml", **flags)


def test_environments_are_pooled_by_adapter_and_the_command_line_wins(tmp_path):
    text = """\ufeff
        envs.a.id = "gymnasium/A"
        envs.b.id = "gymnasium/B"
        envs.c = { id = "gymnasium/C", pool = "slow" }
        pools.slow = { workers = 3, timeout = 99 }
    """.replace("\n", "\r\n")
    usual, slow = load(tmp_path, text, timeout=5).pools
    assert [entry.name for entry in usual.assignment.entries] == ["a", "b"]
    assert (slow.name, slow.workers, slow.assignment.bounds.timeout) == ("slow", 3, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[envs", "not valid TOML"),
        ("[env.a]", "Did you mean 'envs'"),
        ("[envs.a]", r"\[envs.a\].*`id`"),
        ('envs.a = { id = "python/a:B", size = 3 }', "unknown setting 'size'.*go in `options"),
        ('envs.a = { id = "python/a:B", ID = "python/a:C" }', "`id` is set twice"),
        ('envs.a.id = "python/a:B"\npools.python.workers = "two"', r"\[pools.python\].*`workers`"),
        ('envs.a.id = "python/a:B"\npools.pyton.workers = 2', "Did you mean 'python'"),
    ],
)
def test_a_wrong_catalogue_names_the_place(tmp_path, text, message):
    with pytest.raises(InvalidRequest, match=message):
        load(tmp_path, text)


def test_a_catalogue_means_the_same_however_its_settings_are_typed(tmp_path):
    clean = 'reveal = true\n[envs.a]\nid = "python/a:B"\n[pools.python]\nworkers = 3\nmemory_mb = 512'
    typed = 'Reveal = "true"\n\n[Envs.a]\nID = \'python/a:B\'\n[POOLS.python]\nWorkers = "3"\nmemory-MB = 512.0'
    assert load(tmp_path, typed) == load(tmp_path, clean)


def test_a_file_in_the_place_of_an_id_is_told_its_adapter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, id in {"quiz.csv": "huggingface/quiz.csv", "./game.py": "python/./game.py:MyEnv"}.items():
        (tmp_path / file).touch()
        with pytest.raises(InvalidRequest, match=f"as in {id}"):
            load_config([file])


@pytest.mark.parametrize("folder", [".", ROOT], ids=["relative", "full"])
def test_a_class_may_be_named_by_its_file(folder):
    with envwire.make(f"python/{folder}/tests/environments.py:Countdown", runtime="inline") as env:
        assert env.reset().observation.text == "3 left"


def test_modules_and_paths_are_found_beside_the_catalogue(tmp_path):
    for folder in ("docs", "test"):
        (tmp_path / folder).mkdir()
    (tmp_path / "words.txt").touch()
    (tmp_path / "mine.py").write_text(
        "import envwire, pathlib\n"
        "class Env(envwire.Environment):\n"
        "    def __init__(self, file, more, folder: str | pathlib.Path, split):\n"
        "        self.said = [file, *more['files'], folder, split]\n"
        "    def reset(self, task, seed): return envwire.TimeStep('|'.join(self.said))\n"
        "    step = None\n"
    )
    (tmp_path / "envs.toml").write_text(
        'envs.a.id = "python/mine:Env"\n'
        'envs.a.options = { file = "words.txt", more.files = ["words.txt", "a.b"], folder = "docs", split = "test" }'
    )
    with serve(config=tmp_path / "envs.toml", workers=1) as server, Client(server.address) as client:
        said = client.env("a").reset().observation.text.split("|")
    assert said == [f"{tmp_path}/words.txt", f"{tmp_path}/words.txt", "a.b", f"{tmp_path}/docs", "test"]


def test_a_module_beside_the_catalogue_wins_over_one_in_the_working_directory(tmp_path):
    (beside := tmp_path / "catalogue").mkdir()
    (tmp_path / "mine.py").write_text("raise RuntimeError")
    (beside / "mine.py").write_text("from tests.environments import Countdown")
    (beside / "envs.toml").write_text('envs.a.id = "python/mine:Countdown"')
    as_the_script = {"PYTHONSAFEPATH": "1", "PYTHONPATH": str(ROOT)}  # `python -m` adds the working directory.
    with serve(config=beside / "envs.toml", workers=1, cwd=tmp_path, env=as_the_script) as server:
        with Client(server.address) as client:
            assert client.env("a").reset().observation.text == "3 left"


def test_without_a_key_one_is_made_once_and_kept_private(tmp_path, monkeypatch):
    monkeypatch.delenv("ENVWIRE_KEY")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert keys.master_keys() == keys.master_keys()
    (file,) = (tmp_path / "envwire").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
