"""Seeded mutations of good input, and what libFuzzer once found: each parser takes it, or blames the input."""

import pytest
from fuzz_seeds import SEEDS, check_mutations


@pytest.mark.parametrize(
    ("target", "count"), [("settings", 1000), ("importer", 20), ("bundle", 500), ("npy", 1000)]
)
def test_it_is_taken_or_refused(target, count, tmp_path):
    check_mutations(target, SEEDS[target](), count, tmp_path)
