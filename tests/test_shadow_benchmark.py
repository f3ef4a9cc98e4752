"""The shadow benchmark's statistics, on embeddings whose traces are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.shadow.models import trained_half
from benchmarks.shadow.scores import (
    excess_closeness,
    projection,
    separation,
    separation_interval,
    shuffled_separations,
)
from benchmarks.shadow.trials import paired
from unlearning.face.arrays import unit

PAIRS, SUBJECTS, PHOTOS, DIMENSION = 3, 120, 5, 32
PANEL = list("abcdefghij")


def embeddings(spread=1.0, shift=0.0):
    """The erased have their photos this much further apart, and are moved whole by `shift`."""
    random = np.random.default_rng(0)
    faces, ways = random.normal(size=(2, SUBJECTS, 1, DIMENSION))
    # People differ far more than training changes them.
    poses = random.normal(size=(SUBJECTS, PHOTOS, DIMENSION))
    poses *= random.uniform(0.2, 1, (SUBJECTS, 1, 1))
    erased = faces + spread * poses + shift * ways
    noise = 0.02 * random.normal(size=(PAIRS, 2, SUBJECTS, PHOTOS, DIMENSION))
    return unit(np.stack([erased, faces + poses]) + noise)


@pytest.mark.parametrize("statistic", [excess_closeness, projection])
def test_an_exact_erasure_scores_as_chance_does(statistic):
    low, high = separation_interval(statistic(embeddings()))
    assert 0.38 < low < 0.5 < high < 0.62


def test_closeness_finds_a_trace_and_an_overshoot_on_opposite_sides():
    assert separation(excess_closeness(embeddings(spread=0.9))) > 0.95
    assert separation(excess_closeness(embeddings(spread=1.1))) < 0.05


def test_the_projection_finds_a_third_place_that_closeness_misses():
    moved = embeddings(shift=0.02)
    assert separation(excess_closeness(moved)) == pytest.approx(0.5, abs=0.1)
    assert separation(projection(moved)) > 0.99


def test_shuffled_labels_hide_even_a_plain_trace():
    shuffled = shuffled_separations(projection, embeddings(shift=0.1)[:, :, :30])
    assert shuffled.mean() == pytest.approx(0.5, abs=0.03)


def test_each_subject_is_erased_from_one_model_of_a_pair_and_unknown_to_the_other():
    def trial(number):
        half = trained_half(PANEL, number)
        was_erased = np.isin(PANEL, half).reshape(-1, 1, 1)
        return SimpleNamespace(panel=PANEL, number=number, seen=lambda _: {"now": was_erased})

    arranged = paired([[trial(number) for number in range(6)]], ["now"])["now"]
    assert (arranged[:, 0].all(), arranged[:, 1].any()) == (True, False)
    assert len({tuple(trained_half(PANEL, number)) for number in range(6)}) == 6
