"""What `/model` and `/forecast` tell the page, with no server."""

import datetime
from types import SimpleNamespace

import pandas as pd
import pytest

import seqyard
from seqyard.data.tables.in_memory import CsvLines
from seqyard.kinds.examples.predictor import ExamplePredictor
from seqyard.plugin.registry import BUILT_IN_TASKS
from seqyard.plugin.task import TASKS
from seqyard.serving.responses import Description
from support import ROOT, task_data

SHOPS = ROOT / "tests/forecasts/version-3"
pytestmark = [
    pytest.mark.eager,
    pytest.mark.filterwarnings("ignore:.*(tokens are unknown|length limit|end_marker|far from)"),
]


@pytest.mark.parametrize(
    "place", sorted((ROOT / "tests/exports").glob("format-3/*")), ids=lambda path: path.name
)
def test_a_model_answers_its_own_example(place):
    run = seqyard.load(place)
    described = Description.of(run)
    assert described.name == place.name and described.example
    assert run.predict(described.example.split("\n"))


def test_every_task_that_makes_its_data_has_an_example_that_it_reads():
    names = [name for name in BUILT_IN_TASKS if TASKS.get(name).kind.name == "examples"]
    assert len(names) > 10
    for name in names:
        data = task_data(name).preprocessor
        model = SimpleNamespace(shapes=SimpleNamespace(features=None))
        line = ExamplePredictor.expects(SimpleNamespace(data=data, model=model)).example
        assert data.task.parse(line, data.params) is not None if data.task.parse else line


def test_a_forecasts_example_has_rows_ahead_and_no_series_or_date_of_training():
    run = seqyard.load(SHOPS)
    described = Description.of(run)
    rows = run.forecast(CsvLines(described.example.split("\n")))
    assert {row["shop"] for row in rows} == {"example"} and "notices" not in rows[0]
    assert abs((datetime.date.fromisoformat(rows[0]["date"]) - datetime.date.today()).days) < 8
    assert not any(name in described.model_dump_json() for name in run.preprocessor.fitted["scales"])


def test_each_series_comes_with_its_own_history():
    run, table = seqyard.load(SHOPS), pd.read_csv(SHOPS / "recent.csv")
    table = table[(table.shop == "north") | ~table.date.isin(sorted(table.dropna().date.unique())[-2:])]
    found = run.predictor().with_history(CsvLines(table[::-1].to_csv(index=False).splitlines()))
    rows = run.forecast(table)
    assert [one["name"] for one in found] == ["north sales", "south sales"]
    for one, shop in zip(found, ("north", "south"), strict=True):
        past = table[table.shop == shop].dropna(subset="sales")
        read = {point["time"]: point["value"] for point in one["history"] if point["value"] is not None}
        assert read == dict(zip(past.date, past.sales, strict=True))
        wanted = rows[rows.shop == shop][["date", "sales_q10", "sales", "sales_q90"]].values.tolist()
        assert [list(point.values()) for point in one["forecast"]] == wanted
    assert found[1]["history"][-1]["value"] is None
