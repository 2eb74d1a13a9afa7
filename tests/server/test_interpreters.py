import subprocess
import sys
import zipfile

import pytest

import envwire
from tests.support import cli, serve

REPORTER = """
import importlib.util, os
import envwire

class Reporter(envwire.Environment):
    def reset(self, task, seed):
        import marker
        return envwire.TimeStep(f"{marker.VERSION} {importlib.util.find_spec('pytest') is not None}")
    def step(self, hidden, action):
        os._exit(1) if action.text == "crash" else None
        return envwire.TimeStep("done", terminated=True)
"""


def write_wheel(folder, version, requires=""):
    path = folder / f"marker-{version}-py3-none-any.whl"
    about = f"marker-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("marker.py", f"VERSION = {version!r}")
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: marker\nVersion: {version}\n{requires}")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")
    return f"./{path.name}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    uv_cache = subprocess.check_output([sys.executable, "-m", "uv", "cache", "dir"], text=True).strip()
    monkeypatch.setenv("UV_CACHE_DIR", uv_cache)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reporter.py").write_text(REPORTER)
    return tmp_path


@pytest.mark.integration
def test_pools_with_conflicting_requirements_are_served_together_and_built_once(folder):
    old, new = write_wheel(folder, "1"), write_wheel(folder, "2", "Requires-Dist: envwire>=99\n")
    (folder / "pins.txt").write_text(f"\ufeff# Ours\r\n{new}\r\n\r\nEnvwire[tools]>=0.1  # too\r\n")
    (folder / "catalogue.toml").write_text(f"""
        envs.old = {{ id = "python/reporter:Reporter", pool = "old" }}
        envs.new = {{ id = "python/reporter:Reporter", pool = "new" }}
        pools.old.requirements = ["{old}"]
        pools.new.requirements = "pins.txt"
    """)
    with serve(config=folder / "catalogue.toml") as server, envwire.Client(server.address) as client:
        assert server.log().count("building a virtual environment") == 2
        assert [client.env(name).reset().observation.text for name in ("old", "new")] == ["1 False", "2 False"]
        env = client.env("old")
        with pytest.raises(envwire.WorkerCrashed):
            env.step(env.reset(), "crash")
        server.stop()
        server.start()
        assert env.step(env.reset(), "again").done
        assert server.log().count("building a virtual environment") == 2

    with envwire.make("python/reporter:Reporter", runtime={"requirements": [old]}) as env:
        assert env.reset().observation.text == "1 False"
    pythons = list(folder.glob("cache/envwire/environments/*/bin/python"))
    assert len(pythons) == 2
    checked = cli("check", "python/reporter:Reporter", "--python", pythons[0].relative_to(folder), cwd=folder)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize(
    ("runtime", "reason"),
    [
        ({"python": "./missing/python"}, "missing/python', which is no program"),
        ({"python": "3.12"}, "add `requirements` to build"),
        ({"requirements": "gem-llm"}, "must be a list, or the path of a file"),
        ({"requirements": ["envwire[gems]"]}, "Did you mean 'gem'"),
        ({"requirements": ["./missing.whl"]}, "cannot build an environment"),
        ({"requirements": [], "runtime": "docker"}, "drop `python` and `requirements`"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_reason(folder, runtime, reason):
    with pytest.raises(envwire.InvalidRequest, match=reason):
        envwire.make("python/reporter:Reporter", runtime=runtime)


def test_an_interpreter_that_lacks_a_workers_libraries_is_named(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    with pytest.raises(envwire.EnvironmentFailed, match=r"No module named .* in .*bare/bin/python.*envwire\[server\]"):
        envwire.make("python/reporter:Reporter", runtime={"python": "bare/bin/python"})
