import pytest
from gymnasium.utils.env_checker import check_env

from envwire import InvalidRequest
from envwire.agents import Action, GymnasiumEnv, RllmEnv


def test_rllms_engine_and_workflows_can_both_drive_it(countdown):
    bridge = RllmEnv.from_dict({"env": countdown, "task": 1, "question": "unused"})
    assert bridge.reset() == ("4 left", {})
    assert bridge.reset({"task": 0}) == ("3 left", {})
    steps = [bridge.step(action) for action in ("go", Action("go"), 1)]
    assert [step[:3] for step in steps] == [("2 left", 0, False), ("1 left", 0, False), ("0 left", 1, True)]
    assert steps[-1][3]["success"] is True


def test_a_row_without_a_task_is_refused(countdown):
    with pytest.raises(InvalidRequest, match="task"):
        RllmEnv.from_dict({"env": countdown})
    with pytest.raises(InvalidRequest, match="task"):
        RllmEnv(countdown).reset({"question": "?"})


def test_gymnasiums_checker_accepts_it(countdown):
    check_env(GymnasiumEnv(countdown), skip_render_check=True, skip_close_check=True)


def test_a_gymnasium_reset_draws_a_task_unless_it_is_given_one(countdown):
    bridge = GymnasiumEnv(countdown)
    with pytest.raises(InvalidRequest, match="reset before step"):
        bridge.step("go")
    bridge.reset(seed=1)
    assert len({bridge.reset()[0] for _ in range(20)}) > 1
    assert bridge.reset(options={"task": 2})[0] == "5 left"
    assert bridge.step("go")[:4] == ("4 left", 0, False, False)
