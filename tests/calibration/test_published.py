import published
import pytest


@pytest.mark.parametrize("name", published.CASES)
def test_simulator_matches_the_published_sums(name):
    published.CASES[name]()
