import pytest

from envwire import InvalidRequest
from envwire_adapters import plugins


def test_files_addresses_and_secrets_at_any_depth_are_no_part_of_an_identity(tmp_path, monkeypatch):
    def options(file, host, model="judge"):
        (tmp_path / file).touch()
        judges = [{"base_url": f"http://{host}", "api_key": host, "model": model}]
        return plugins.telling({"data": file, "more": [str(tmp_path / file)], "task": {"judges": judges}})

    monkeypatch.chdir(tmp_path)
    assert options("a.jsonl", "one") == options("b.jsonl", "two") != options("a.jsonl", "one", model="other")
    assert plugins.telling({"separator": "/"}) != plugins.telling({"separator": "."})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "test", "shufle": True}, "Did you mean 'shuffle'"),
        ({"split": "test", "max_step": 1}, "Did you mean 'max_steps'"),
        ({"split": "test", "shuffle": "false"}, "must be of type bool"),
        ({}, "missing a required argument: 'split'"),
    ],
)
def test_options_that_a_library_would_ignore_or_misread_are_refused(options, message):
    with pytest.raises(InvalidRequest, match=message):
        plugins.check_options(lambda split, shuffle=False, **_: None, options, own=["max_steps"])
