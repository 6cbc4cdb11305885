"""Each dashboard of a real TensorBoard shows data, in headless Chromium."""

import os
import re
import socket
from contextlib import closing
from pathlib import Path

import pytest

import seqyard
from browser import Page, board, has_browser
from support import TINY, TINY_LM, cli, write

pytestmark = pytest.mark.skipif(
    not has_browser() and not os.environ.get("SEQYARD_TEST_BROWSER"),
    reason="it needs chromium and chromedriver",
)
ALL = {"board.show": "all"}
TYPED = "<unk> _a_ | `b` <i>c</i> $d$"
POINTS = "e.querySelectorAll('path[d*=L]').length"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two runs with different settings, and settings of different types."""
    runs = tmp_path_factory.mktemp("runs")
    common = {"training.eval_every": 15, "training.log_every": 5}
    overrides = {**TINY, **ALL, **common, "optimizer.clip_norm": None}
    sort = seqyard.train("sort", steps=30, run=runs / "sort", overrides=overrides, quiet=True)
    text = write(tmp_path_factory.mktemp("data") / "book.txt", f"{TYPED} end\n" * 99)
    overrides = {**TINY_LM, **ALL, **common, "params.unit": "word", "params.min_count": 1}
    overrides |= {"board.profile": 3, "model.units": 192}  # Unrolled, as XProf finds no steps among loops.
    seqyard.train("text", data=text, steps=30, run=runs / "text", overrides=overrides, quiet=True)
    with board(runs, fork=False) as address, closing(Page(address)) as page:
        yield page, sort, address


@pytest.fixture
def page(site):
    return site[0]


def test_it_listens_on_loopback_alone_and_a_taken_port_is_explained(site):
    port = int(site[2].split(":")[-1].strip("/"))
    assert site[2].startswith("http://127.0.0.1:")
    if Path("/proc/net/tcp").exists():
        tables = "".join(path.read_text() for path in Path("/proc/net").glob("tcp*"))
        assert re.findall(rf"(\w+):{port:04X} \w+:0000 0A", tables) == ["0100007F"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in cli("board", ".", "--port", taken.getsockname()[1], status=2).stderr


def test_time_series_and_scalars(page):
    page.open("timeseries")
    page.wait("scalar-card-component line-chart")
    assert page.each("scalar-card-component .tag")[0] == "loss"
    page.open("scalars")
    page.wait("#chartdiv", any, POINTS)


def test_custom_scalars_put_train_beside_validation(page):
    page.open("custom_scalars")
    series = "[e.title, e.shadowRoot.querySelector('tf-line-chart-data-loader').dataSeries]"
    found = page.wait(
        "tf-custom-scalar-multi-line-chart-card", lambda cards: cards and len(cards[0][1]) == 4, series
    )
    assert found[0][0] == "loss"
    assert {"loss (sort/tensorboard/train)", "loss (sort/tensorboard/validation)"} < set(found[0][1])
    page.wait("#chartdiv", any, POINTS)


def test_images(page):
    page.open("images")
    page.wait("#main-image-container img", lambda widths: sum(w > 200 for w in widths) == 3, "e.naturalWidth")
    tags = sorted(page.each("tf-image-loader", "e.tag"))
    assert tags == ["difficulty/error", "difficulty/token_accuracy", "pointer/1"]


def test_histograms_and_distributions(page):
    page.open("histograms")
    page.wait(
        "g.histogram path.outline",
        lambda paths: sum("L" in d for d in paths) >= 3,
        "e.getAttribute('d') || ''",
    )
    assert page.each("tf-histogram-loader", "e.tag")[0].startswith("gradients/")
    page.open("distributions")
    page.wait("#chartdiv", any, POINTS)


def test_text_shows_as_typed(page):
    page.open("text")
    page.wait("pre", lambda blocks: any(f"input     {TYPED}" in block for block in blocks))
    page.wait("pre", lambda blocks: any(block.startswith("task: sort") for block in blocks))
    assert not page.each("pre i, pre em")


def test_hparams_list_every_run_with_its_final_metrics(site):
    page, sort, _ = site
    page.open("hparams")
    cells = page.wait("vaadin-grid-cell-content", lambda cells: any(c.endswith("/text") for c in cells))
    assert {str(sort.path), "final/loss"} <= set(cells)
    numbers = [float(cell) for cell in cells if re.fullmatch(r"[\d.]+(e-\d+)?", cell)]
    assert pytest.approx(sort.metrics["loss"], rel=1e-3) in numbers


def test_the_projector_has_the_vocabulary(page):
    page.open("projector")
    labels = "(e.dataSet?.points || []).map(point => point.metadata.label)"
    (found,) = page.wait("vz-projector", lambda found: found and found[0] and all(found[0]), labels)
    assert set(found) == {*TYPED.split(), "end", "<eos>"}


def test_the_profile_has_step_times(page):
    page.open("profile")
    page.wait(
        "performance-summary",
        lambda found: re.search(r"Host Compute Time\D*[\d.]+ ms\) *[1-9]", "".join(found)),
    )
