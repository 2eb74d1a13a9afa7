import stat

import pytest

from envwire import Client, InvalidRequest
from envwire_server import keys
from envwire_server.config import load_config
from tests.support import serve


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
        ('envs.a = { id = "python/a:B", size = 3 }', "unknown setting 'size'"),
        ('envs.a.id = "python/a:B"\npools.python.workers = "2"', r"\[pools.python\].*`workers`"),
        ('envs.a.id = "python/a:B"\npools.pyton.workers = 2', "Did you mean 'python'"),
    ],
)
def test_a_wrong_catalogue_names_the_place(tmp_path, text, message):
    with pytest.raises(InvalidRequest, match=message):
        load(tmp_path, text)


def test_modules_and_paths_are_found_beside_the_catalogue(tmp_path):
    (tmp_path / "words.txt").write_text("hello")
    (tmp_path / "mine.py").write_text(
        "import envwire\n"
        "class Env(envwire.Environment):\n"
        "    def __init__(self, path): self.path = path\n"
        "    def reset(self, task, seed): return envwire.TimeStep(open(self.path).read())\n"
        "    step = None\n"
    )
    (tmp_path / "envs.toml").write_text('envs.a = { id = "python/mine:Env", options = { path = "words.txt" } }')
    with serve(config=tmp_path / "envs.toml", workers=1) as server, Client(server.address) as client:
        assert client.env("a").reset().observation.text == "hello"


def test_without_a_key_one_is_made_once_and_kept_private(tmp_path, monkeypatch):
    monkeypatch.delenv("ENVWIRE_KEY")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert keys.master_keys() == keys.master_keys()
    (file,) = (tmp_path / "envwire").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
