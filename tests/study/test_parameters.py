import pytest
from hypothesis import given
from hypothesis import strategies as st

from bdlsparse.study import as_list, as_number
from bdlsparse.study.parameters import as_temperature


@pytest.mark.parametrize(
    ("given_value", "expected"),
    [
        ("[0.5,0.9]", [0.5, 0.9]),
        ("1e-3", [0.001]),
        (["1e-3", 1], [0.001, 1]),
        ("[1, '1/N']", [1, "1/N"]),
        ("RLM(F), RGM", ["RLM(F)", "RGM"]),
        ("RLM(F)", ["RLM(F)"]),
        ("(1 5)", [1, 5]),
        (10, [10]),
        (None, ["default"]),
    ],
)
def test_lists_as_papermill_passes_them(given_value, expected):
    assert as_list(given_value, ["default"]) == expected


@given(st.lists(st.one_of(st.integers(0, 2**70), st.floats(-1e6, 1e6))))
def test_any_printed_list_of_numbers_reads_back(numbers):
    assert as_list(str(numbers)) == numbers


def test_numbers_and_temperatures():
    assert (as_number("1e3"), as_temperature("1/N", 50), as_temperature("10 / n", 50)) == (1000, 0.02, 0.2)
    with pytest.raises(ValueError, match="1/N.*'cold'"):
        as_temperature("cold", 50)
