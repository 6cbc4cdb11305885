"""Numbers as people write them, read a column at a time."""

import math
import random

import numpy as np
import pytest

from seqyard.data.values.numbers import Numeral, decimal_mark, read_number, read_numbers, require_one_unit
from seqyard.errors import InputError


def where(row):
    return f"line {row + 2}"


def column(texts, **known):
    return read_numbers(texts, where, decimal_mark(texts, where, **known)).tolist()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,234.5", 1234.5),
        ("1.234,5 €", 1234.5),
        ("1.234.567", 1234567),
        ("1\N{NO-BREAK SPACE}234,567", 1234.567),
        ("1\N{THIN SPACE}234", 1234),
        ("1\N{NARROW NO-BREAK SPACE}234\N{NO-BREAK SPACE}zł", 1234),
        ("CHF 1'234.50", 1234.5),
        ("1\N{RIGHT SINGLE QUOTATION MARK}234.-", 1234),
        ("₹12,34,567.5", 1234567.5),
        ("R$ 3,50", 3.5),
        ("$1,894", 1894),
        ("$3.459", 3.459),
        ("-$12", -12),
        ("$-12", -12),
        ("($1,200.50)", -1200.5),
        ("$ (300)", -300),
        ("\N{MINUS SIGN}0,25", -0.25),
        ("12,50-", -12.5),
        ("12,5 %", 12.5),
        ("1,5E-3", 0.0015),
        ("0.350", 0.35),
        (".5", 0.5),
        ("+7", 7),
    ],
)
def test_a_cell_that_has_one_reading(text, value):
    assert column([text]) == [value]


@pytest.mark.parametrize(
    "text",
    [
        "$",
        "1.2k",
        "1,2,3",
        "1.234 567.890",
        "1-2",
        "(-3)",
        "--3",
        "inf",
        "1e999",
        "2024-01",
        "12 34",
        "e5",
        "1$2",
    ],
)
def test_what_is_no_number(text):
    assert read_number(text, ".") is None
    assert read_number(text, ",") is None


def test_missing_values_are_nan():
    assert all(map(math.isnan, column(["", "NA", "#N/A", "\N{EN DASH}"])))


@pytest.mark.parametrize(("group", "mark"), [",.", ".,", " ,", "'.", ("", ","), ("", ".")])
def test_a_column_is_read_as_it_was_written_or_refused(group, mark):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        digits, size, spread = rng.randrange(4), 10 ** rng.uniform(-1, 7), rng.choice([0.1, 0.5, 2])
        values = [round(size * rng.lognormvariate(0, spread), digits) for _ in range(rng.choice([5, 200]))]
        texts = [f"{value:,.{digits}f}".translate({ord(","): group, ord("."): mark}) for value in values]
        try:
            assert column(texts, comma_likely=mark == ",") == values
        except InputError:
            refused += 1
    assert refused <= (75 if "," in group + mark else 0)


def test_thousands_carry_on_from_the_hundreds():
    assert column(["734", "1.350", "712"]) == [734, 1350, 712]
    assert column(["832", "1,894", "2,411", "788"]) == [832, 1894, 2411, 788]
    assert column(["9500", "12.350"]) == [9500, 12350]
    assert column(["2", "1.125", "3"]) == [2, 1.125, 3]


@pytest.mark.parametrize(
    "texts",
    [
        ["1,894", "2,411"],
        ["1412", "1.350", "1398"],
        ["0", "1.350"],
        ["1.350 €", "2.410 €"],
        ["1.350", "1,350"],
        ["3", "1,125"],
    ],
)
def test_an_ambiguous_column_names_its_cell(texts):
    with pytest.raises(InputError, match=r"line \d: '1[.,]\d+( €)?' could be .* params.decimal"):
        column(texts)


def test_two_conventions_in_a_column_are_refused():
    with pytest.raises(InputError, match="line 3: '2,5' does not fit"):
        column(["1.5", "2,5"])


def test_a_few_rows_are_read_at_the_size_of_the_training_data():
    assert column(["1.350", "1.412"], usual=".", sizes=1200) == [1350, 1412]
    assert column(["1.350", "1.412"], usual=",", sizes=1.2) == [1.35, 1.412]
    assert column(["1,350", "1350"], sizes=np.array([1.2, 1400])) == [1.35, 1350]
    with pytest.raises(InputError, match="could be"):
        column(["1,350", "734"], sizes=1.2)
    assert column(["1,350"], usual=",", sizes=np.nan) == [1.35]


def test_a_stored_number_has_a_decimal_point():
    assert column([Numeral("734"), Numeral("1.350")]) == [734, 1.35]
    assert column([Numeral("1.125"), "2,5"]) == [1.125, 2.5]


@pytest.mark.parametrize("texts", [["$5", "7", "€6"], ["12%", "30", "0.12"]])
def test_two_units_in_a_column_are_refused(texts):
    with pytest.raises(InputError, match=r"line 4: .* different units"):
        require_one_unit(texts, where)
    require_one_unit(texts, where, ["a", "a", "b"])
    require_one_unit(["$5", "0.5", "7"], where)
