"""What every split promises."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from restrap.core.splits.bootstrap import OutOfBag
from restrap.core.splits.folds import Forward, Holdout, KFold, LeaveOut, Units, inner_split
from restrap.core.splits.thinning import thinned
from restrap.core.validation.no_signal import rotated_in_time, shuffled, swapped_by_group


def dense(codes):
    return np.unique_inverse(codes).inverse_indices


@st.composite
def units(draw):
    size, random = draw(st.integers(12, 60)), np.random.default_rng(draw(st.integers(0, 999)))
    strata = dense(random.geometric(0.6, size) % 3) if draw(st.booleans()) else None
    groups = dense(np.append(np.arange(4), random.integers(9, size=size - 4)))
    return Units(size, strata, groups if draw(st.booleans()) else None)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(units(), st.sampled_from([KFold(3, 2), Holdout(0.25, 4), LeaveOut(), OutOfBag(5)]))
def test_sides_are_disjoint_groups_whole_and_folds_fixed_by_their_number(units, split):
    folds = split.all_folds(units, 7)
    labels = units.by_row(np.arange(units.count))
    for number in range(len(folds)):
        train, test = folds.train(number), folds.test(number)
        assert train.size
        assert test.size or isinstance(split, OutOfBag)
        assert not set(labels[train]) & set(labels[test])
        assert {*train, *test} == set(range(units.size))
        alone = split.draw(units, range(number, number + 1), 7)
        np.testing.assert_array_equal(alone.train(0), train)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(units(), st.integers(2, 4))
def test_kfold_tests_each_row_once_and_spreads_the_classes(units, count):
    folds = KFold(count).all_folds(units, 0)
    assert sorted(folds.tests[folds.real]) == list(range(units.size))
    if units.strata is not None:
        width = units.strata.max() + 1
        held = np.array(
            [np.bincount(units.strata[folds.test(i)], minlength=width) for i in range(count)]
        )
        assert units.groups is not None or np.ptp(held, axis=0).max() <= 1
        assert units.rarest < count or width > 2 or held.all()


def test_repeats_of_grouped_folds_differ():
    units = Units(55, groups=np.repeat(np.arange(10), np.arange(1, 11)))
    folds = KFold(3, 6).all_folds(units, 0)
    assert len({tuple(folds.test(fold)) for fold in range(18)}) > 12


@pytest.mark.parametrize(("window", "gap"), [(None, 0), (7, 0), (None, 3), (5, 2)])
def test_time_folds_match_scikit_learn(window, gap):
    folds = Forward(4, 6, window).all_folds(Units(40, times=np.arange(40), gap=gap), 0)
    wanted = TimeSeriesSplit(4, max_train_size=window, test_size=6, gap=gap).split(np.arange(40))
    for number, (train, test) in enumerate(wanted):
        np.testing.assert_array_equal(folds.train(number), train)
        np.testing.assert_array_equal(folds.test(number), test)


def test_tuning_keeps_a_bootstraps_copies_together():
    rows = OutOfBag(2).all_folds(Units(40), 0).train(0)
    units = Units(40).take(rows)
    inner = inner_split(units).all_folds(units, 0)
    assert all(not set(rows[inner.train(i)]) & set(rows[inner.test(i)]) for i in range(5))


def test_tuning_runs_forward_in_time_with_the_same_gap():
    units = Units(90, times=np.arange(90) // 3, gap=2).take(np.arange(15, 75))
    inner = inner_split(units).all_folds(units, 0)
    gaps = [units.times[inner.test(i)].min() - units.times[inner.train(i)].max() for i in range(5)]
    assert gaps == [3] * 5


def test_rearranged_targets_keep_their_structure():
    target, groups = np.arange(12.0), np.array([0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 4, 4])
    whole = {frozenset(target[groups == group]) for group in range(5)}
    lines = swapped_by_group(target, range(30), 0, groups)
    assert all({frozenset(line[groups == group]) for group in range(5)} == whole for line in lines)
    assert {line[0] for line in lines} == {0, 4, 8, 1, 5, 9}
    assert (groups[shuffled(np.arange(12), range(9), 0, groups)] == groups).all()
    turned = rotated_in_time(target, range(99), 0, np.arange(12), lags=2)
    assert (np.diff(turned) % 12 == 1).all()
    assert set(turned[:, 0]) == set(range(10))


def test_thinned_folds_are_nested_and_keep_every_class():
    units = Units(100, strata=1 * (np.arange(100) < 10))
    folds = KFold(5).all_folds(units, 0)
    small, large = (thinned(folds, units, fraction, 0) for fraction in (0.25, 0.5))
    assert small.train_sizes.tolist() == [20] * 5
    assert (small.weights <= large.weights).all()
    assert (large.weights <= folds.train_weights()).all()
    assert (small.weights[:, :10].sum(axis=1) > 0).all()
