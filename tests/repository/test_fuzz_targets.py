"""The fuzz targets, without the fuzzer."""

import importlib
from pathlib import Path
from random import Random

import pytest

ROOT = Path(__file__).parents[2]

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT)
    TARGETS = importlib.import_module("fuzz.targets").TARGETS
    reshaped = importlib.import_module("fuzz.mutations").reshaped


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_reads_its_seeds_and_survives_their_damage(name, tmp_path):
    target, chance = TARGETS[name], Random(name)
    seeds = list(target.seeds(tmp_path))

    assert seeds
    assert [target.refusal(seed, tmp_path) for seed in seeds] == [None] * len(seeds)
    for seed in chance.choices(seeds, k=10):
        target.refusal(reshaped(seed, 2 * len(seed), chance) or seed[: chance.randrange(len(seed))], tmp_path)
