"""A moment of each fuzz target, so that none is found broken only by `make fuzz`."""

import importlib

import fuzz
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.texts import mutations

TARGETS = {name: importlib.import_module(f"fuzz.{name}").TARGET for name in fuzz.NAMES}


@pytest.mark.parametrize("name", TARGETS)
def test_no_seed_is_refused(name):
    for read, seeds, _ in TARGETS[name].parsers:
        for seed in seeds:
            read(seed)


@pytest.mark.parametrize("name", TARGETS)
@given(data=st.data())
def test_damaged_seeds_are_read_or_refused(name, data):
    TARGETS[name].check(data.draw(st.sampled_from(TARGETS[name].seeds()).flatmap(mutations)))
