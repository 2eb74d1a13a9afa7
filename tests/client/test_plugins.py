import pytest

from envwire import InvalidRequest, plugins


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
        ({}, "'split' is required"),
    ],
)
def test_options_that_a_library_would_ignore_or_misread_are_refused(options, message):
    with pytest.raises(InvalidRequest, match=message):
        plugins.check_options(lambda split, shuffle=False, **_: None, options, own=["max_steps"])


def test_text_is_refused_only_where_no_text_can_be_meant():
    def factory(limit: int | None = None, sizes: "list[int]" = (), mode: int | str = 1, name=None): ...

    plugins.check_options(factory, {"mode": "auto", "name": "3"})
    for name, expected in (("limit", r"int \| None"), ("sizes", r"list\[int\]")):
        with pytest.raises(InvalidRequest, match=f"'{name}' must be of type {expected}, not the text '3'"):
            plugins.check_options(factory, {name: "3"})


def test_a_default_or_an_unknown_type_leaves_room_for_words():
    def factory(global_random=False, mode=0, level: "int | Level" = 1): ...  # noqa: F821

    plugins.check_options(factory, {"global_random": "random", "mode": "auto", "level": "hard"})
    for text in ("3", "-0.5", "1,000", "1e-3", "no", "False"):
        with pytest.raises(InvalidRequest, match="'mode' must be of type int"):
            plugins.check_options(factory, {"mode": text})


def test_a_misspelt_class_gets_the_nearest_name():
    with pytest.raises(InvalidRequest, match="Did you mean 'Countdown'"):
        plugins.load_attribute("tests.environments:countdown")
