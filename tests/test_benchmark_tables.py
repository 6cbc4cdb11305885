"""A benchmark's tables and figure, from results that are made up."""

import csv
import html
import re
from pathlib import Path

import markdown
import pytest

from seqyard.experiments.benchmark.figure import draw, write_figure
from seqyard.experiments.benchmark.results import Benchmark, Point, Result
from seqyard.experiments.benchmark.tables import notes_on, tables, write_tables

NAMES = ["=a_b|*c* _d_", "[1] $\\frac$ 5% & <b>{x}", "_e"]


def result(model, seed, beyond, **changes):
    points = [Point(1, 8, 1.0, False), Point(9, 20, 1.0, True), Point(21, 32, beyond, True)]
    fields = {
        **{
            "task": "a#1",
            "weights": 1000,
            "units": 8,
            "state_size": 16,
            "steps": 5,
            "steps_per_second": 1234.5,
        },
        **{"learning_rate": 0.01, "rates": [0.001, 0.01, 0.1], "metric": "token_accuracy", "split": "test"},
        **{"run": "r", "value": 1.0, "value_beyond": (1 + beyond) / 2, "by_length": points},
    }
    return Result(model=model, seed=seed, **fields | changes)


def benchmark(*results):
    found = Benchmark(list(results), [], styles={"a#1": ".2%"})
    found.notes = notes_on(found)
    return found


def test_a_row_has_the_mean_and_range_and_the_notes_say_what_is_missing():
    failed = {"steps": None, "value": None, "value_beyond": None, "by_length": [], "error": "it is NaN."}
    found = benchmark(
        *(result("a", seed, beyond) for seed, beyond in enumerate([0.5, 0.6, 1.0])),
        result("b", 0, 0.0, learning_rate=0.1, weights=2000, state_size=0, state_growth=4),
        *(result("b", seed, 0.0, **failed) for seed in (1, 2)),
    )
    assert tables(found) == [
        [
            [
                "a#1",
                "weights",
                "state",
                "steps/s",
                "rate",
                "length 1 to 8",
                "length 9 to 32",
                "length 21 to 32",
            ],
            ["a", "1,000", "16", "1230", "0.01", "100.0%", "85.0% (75.0-100.0)", "70.0% (50.0-100.0)"],
            ["b", "2,000", "4 a step", "1230", "0.1*", "100.0%", "50.0%", "0.0%"],
        ]
    ]
    for note, wanted in zip(
        found.notes, ["3 seeds", "highest rate", "not all within", "at 2 of 3"], strict=True
    ):
        assert wanted in note
    assert len(benchmark(result("a", 0, 1.0)).notes) == 1


def test_names_stay_text_in_every_file():
    found = benchmark(*(result(name, 0, 0.5) for name in NAMES))
    table, page, latex = (path.read_text("utf-8") for path in write_tables(found, Path()))
    assert [row["model"] for row in csv.DictReader(table.splitlines())] == ["'" + NAMES[0], *NAMES[1:]]
    cells = re.findall("<tr>\n<td>(.*)</td>", markdown.markdown(page, extensions=["tables"]))
    assert (list(map(html.unescape, cells)), "<" in "".join(cells)) == (NAMES, False)
    assert [line.split(" & ")[0] for line in latex.splitlines() if " & " in line] == [
        r"a\#1",
        r"=a\_b\textbar{}{*}c{*} \_d\_",
        r"{[}1{]} \$\textbackslash{}frac\$ 5\% \& \textless{}b\textgreater{}\{x\}",
        r"\_e",
    ]
    write_figure(found, Path())  # Read as mathematics, the second name would be an error.
    assert [text.get_text() for text in draw(found).legends[0].get_texts()] == NAMES


def test_the_figure_has_the_mean_the_seeds_range_and_the_trained_one():
    (axes,) = draw(
        benchmark(*(result("a", seed, beyond) for seed, beyond in enumerate([0.5, 0.6, 1.0])))
    ).axes
    (line,), (band,), (trained,) = axes.lines, axes.collections, axes.patches
    assert line.get_xydata().ravel() == pytest.approx([4.5, 1, 14.5, 1, 26.5, 0.7])
    assert {y for x, y in band.get_paths()[0].vertices if x == 26.5} == {0.5, 1.0}
    assert (trained.get_x(), trained.get_width()) == (1, 7)
