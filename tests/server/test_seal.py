import dataclasses
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envwire
from envwire import Client, InvalidState
from envwire_server.keys import derive
from envwire_server.worker.seal import Position, Sealer
from tests.support import sample, serve

OLD, NEW = "o" * 32, "n" * 32
numbers, hashes = st.integers(0, 2**64 - 1), st.binary(min_size=16, max_size=16)
positions = st.builds(
    Position, st.just(b"one"), st.text(), numbers, numbers, hashes, hashes, numbers, numbers, st.booleans(), st.binary()
)


def sealer(*masters, adapter="python", fingerprint=b"one"):
    return Sealer(derive([master.encode() for master in masters], adapter), "env", fingerprint, {})


@given(positions)
def test_a_seal_opens_to_what_went_in(position):
    assert sealer(NEW, OLD).open(sealer(OLD).seal(position)) == position


@given(positions, st.data())
def test_any_change_is_refused(position, data):
    seal = sealer(OLD).seal(position)
    start = data.draw(st.integers(0, len(seal)))
    changed = seal[:start] + data.draw(st.binary(max_size=3)) + seal[data.draw(st.integers(start, len(seal))) :]
    if changed != seal:
        with pytest.raises(InvalidState):
            sealer(OLD).open(changed)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (sealer(NEW), "another key"),
        (sealer(OLD, adapter="gymnasium"), "is not from 'env'"),
        (sealer(OLD, fingerprint=b"two"), "another version"),
    ],
)
def test_a_foreign_seal_is_refused_with_the_reason(other, message):
    with pytest.raises(InvalidState, match=message):
        other.open(sealer(OLD).seal(Position.first(b"one", "episode", 0, 0)))


def test_a_seal_hides_the_length_of_a_short_answer():
    position = Position.first(b"one", "episode", 0, 0)
    assert len({len(sealer(OLD).seal(dataclasses.replace(position, hidden=b"x" * n))) for n in range(1, 65)}) == 1


def test_ten_thousand_changed_or_cut_seals_are_refused():
    choices = random.Random(0)
    with serve(sample("Countdown"), workers=2) as server, Client(server.address) as client:
        env = client.env(sample("Countdown"))
        state = env.reset()

        def damaged():
            seal, index = bytearray(state.hidden), choices.randrange(len(state.hidden))
            seal[index] ^= choices.randrange(1, 256)
            return dataclasses.replace(state, hidden=bytes(choices.choice([seal, seal[:index]])))

        assert {type(result) for result in env.step_many([(damaged(), "") for _ in range(10_000)])} == {InvalidState}
        assert env.step(state, "").next_state.observation.text == "2 left"


def test_keys_rotate_and_the_first_seals(monkeypatch):
    def make(key):
        monkeypatch.setenv("ENVWIRE_KEY", key)
        return envwire.make(sample("Countdown"), runtime="inline")

    old, both, new = make(OLD), make(f"{NEW}, {OLD}"), make(NEW)
    resealed = both.step(old.reset(), "").next_state
    assert new.step(resealed, "").next_state.hidden == 1
    with pytest.raises(InvalidState, match="ENVWIRE_KEY"):
        old.step(resealed, "")


def test_options_make_a_version_unless_they_repeat_a_default():
    def make(**options):
        return envwire.make(sample("Countdown"), runtime="inline", **options)

    state = make().reset()
    assert make(start=3).step(state, "").next_state.hidden == 2
    with pytest.raises(InvalidState, match=r"another version .* \(other options, data"):
        make(start=4).step(state, "")


def test_metadata_is_not_trusted_and_history_is_checked():
    with envwire.make(sample("Walk"), runtime="inline", length=2) as env:
        start = env.reset()
        one, other = (env.step(start, action).next_state for action in "ab")
        end = env.step(one, "").next_state
        with pytest.raises(InvalidState, match="has ended"):
            env.step(dataclasses.replace(end, metadata=start.metadata), "")
        with pytest.raises(InvalidState, match="history does not match"):
            env.step(dataclasses.replace(one, observation=other.observation), "")


def test_a_credential_is_no_part_of_a_version_and_a_class_always_is():
    def make(name, **options):
        return envwire.make(sample(name), runtime="inline", **options)

    state = make("Tally", counts=0, api_key="old").reset()
    assert make("Tally", counts=0, api_key="new").step(state, "").next_state.metadata.step == 1
    with pytest.raises(InvalidState, match="another environment"):
        make("SavedWalk").step(make("Walk").reset(), "")


def test_what_a_seal_shows_in_the_clear_says_nothing_of_the_options():
    seals = [sealer(OLD, fingerprint=mark).seal(Position.first(mark, "episode", 0, 0)) for mark in (b"one", b"two")]
    assert seals[0][:17] == seals[1][:17]
