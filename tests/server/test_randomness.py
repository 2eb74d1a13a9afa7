import copy
import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from envwire_server.worker.randomness import EpisodeRandom, preserved, twisters_for

DRAWS = [
    lambda standard, numpy: None,
    lambda standard, numpy: standard.random(),
    lambda standard, numpy: standard.gauss(0, 1),
    lambda standard, numpy: standard.getrandbits(32 * 700),
    lambda standard, numpy: standard.seed(5),
    lambda standard, numpy: numpy.randint(1000),
    lambda standard, numpy: numpy.normal(),
    lambda standard, numpy: numpy.rand(400).sum(),
    lambda standard, numpy: numpy.seed(5),
]


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(DRAWS), st.booleans()), max_size=40))
def test_interleaved_and_copied_episodes_draw_what_generators_of_their_own_would(moves):
    twisters = twisters_for(True)
    with preserved(twisters):
        episodes = [EpisodeRandom(twisters, 0, seed) for seed in range(3)]
        oracles = [(random.Random(seed), np.random.RandomState(seed)) for seed in range(3)]
        for index, draw, branches in moves:
            if branches:
                with copy.copy(episodes[index]):
                    draw(random, np.random)
            with episodes[index]:
                drawn = draw(random, np.random)
            assert drawn == draw(*oracles[index])


def test_the_callers_own_generators_are_left_as_they_were():
    twisters, original = twisters_for(True), np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(1))
    random.seed(1)
    standard, numpy = random.Random(1), np.random.RandomState(np.random.PCG64(1))
    try:
        for draw in DRAWS[:4] + DRAWS[5:8] + DRAWS[:4] + DRAWS[5:8]:
            with preserved(twisters), EpisodeRandom(twisters, 3, 4):
                draw(random, np.random)
            assert draw(random, np.random) == draw(standard, numpy)
    finally:
        np.random.set_bit_generator(original)
