"""The server's two pages, in Chromium at a phone's width and with no internet."""

import datetime
import json
import os
import re
import threading
from contextlib import closing
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from selenium.webdriver import Keys

import seqyard
from browser import Page, has_browser
from servers import serving
from support import EXPORTS, ROOT, write

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*(tokens are unknown|length limit)"),
    pytest.mark.skipif(
        not has_browser() and not os.environ.get("SEQYARD_TEST_BROWSER"),
        reason="it needs chromium and chromedriver",
    ),
]
TOKEN = "sésame"
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(37)]


def lines_of(name):
    return json.loads((ROOT / "tests/runs/format-2" / name / "answers.json").read_text("utf-8"))["lines"]


class Phone(Page):
    def visit(self, server, link=""):
        self.driver.get(server.address + link)
        self.wait("#about, .error, h2", any)

    def field(self, selector):
        return self.driver.find_element("css selector", selector)

    def submit(self, text):
        self.driver.execute_script("document.querySelector('#text').value = arguments[0]", text)
        self.field("#ask").click()
        self.answered()

    def answered(self):
        self.wait("#result > :not(.faint)")
        assert self.each("html", "e.scrollWidth") == [360]
        elsewhere = "return performance.getEntriesByType('resource').filter(e => !e.name.startsWith(origin))"
        assert not self.driver.execute_script(elsewhere)

    def drawn(self, module, call, output):
        """What a function of the page makes of an output that the test has written."""
        show = f"document.querySelector('#result').replaceChildren(...[m.{call}].flat())"
        self.driver.execute_script(f"return import('/page/{module}').then(m => {{{show}}})", output)


@pytest.fixture(scope="module")
def phone():
    with closing(Phone("")) as page:
        size = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": True}
        page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        yield page


@pytest.fixture(scope="module")
def pairs():
    with serving(EXPORTS / "transformer") as server:
        yield server


@pytest.fixture(scope="module")
def locked():
    with serving(EXPORTS / "classifier", SEQYARD_TOKEN=TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def forecaster():
    with serving(EXPORTS / "forecaster") as server:
        yield server


@pytest.fixture
def stranger(phone, locked):
    """A phone that has not had the token."""
    phone.driver.get(f"{locked.address}health")
    phone.driver.execute_script("sessionStorage.clear()")
    return phone


def test_each_line_is_answered_and_alternatives_show_what_ranks_them(phone, pairs):
    lines = [*lines_of("transformer")[:2], "жук"]
    wanted = list(seqyard.load(EXPORTS / "transformer").answers(lines, nbest=4))
    phone.visit(pairs)
    phone.submit("\n\n".join(lines) + "\n")
    assert (phone.each(".input"), phone.each(".answer")) == (lines, [one[0].text for one in wanted])
    scores = [float(text.removeprefix("score ")) for text in phone.each("li small")]
    assert scores == pytest.approx([one.score for answers in wanted for one in answers], abs=1e-3)
    assert phone.each(".notice") == [f"Warning: {notice.message}" for notice in wanted[2][0].notices] != []
    phone.submit("a\n\n" + "a " * 9000)
    assert phone.each(".error")[0].startswith("Line 3: ")


def test_an_answer_goes_with_its_text_and_a_dead_server_is_named(phone):
    with serving(EXPORTS / "transformer") as server:
        phone.visit(server)
        phone.field("#text").send_keys("ab\n")
        assert phone.wait(".input") == ["ab"]
        phone.field("#text").send_keys("c")
        assert not phone.each("#result *")
    phone.field("#text").send_keys(Keys.CONTROL, Keys.ENTER)
    assert phone.wait(".error")[0].startswith(f"The server at 127.0.0.1:{server.port} does not answer.")


def test_a_token_is_asked_for_and_a_wrong_one_is_called_wrong(stranger, locked):
    stranger.visit(locked)
    stranger.submit("my parcel is late")
    assert stranger.each(".error") == ["This server needs its token."]
    stranger.field("#token").send_keys("сезам\n")
    stranger.wait(".error", lambda said: said and said[0].startswith("That token is wrong."))
    stranger.field("#token").clear()
    stranger.field("#token").send_keys(f"{TOKEN}\n")
    wanted = next(seqyard.load(EXPORTS / "classifier").answers(["my parcel is late"], nbest=4))
    shown = [one.text + ("<0.1%" if one.score < 0.001 else f"{one.score:.1%}") for one in wanted]
    assert (stranger.wait("li"), stranger.each(".answer")) == (shown, [wanted[0].text])


def test_a_link_brings_the_token_and_the_model_explains_and_abstains(stranger, locked):
    stranger.visit(locked, f"#token={TOKEN}")
    assert (stranger.each("h1"), stranger.driver.current_url) == (["classifier"], locked.address)
    line = "😀😀 my parcel is late"
    (best,) = next(seqyard.load(EXPORTS / "classifier").answers([line], explain=True))
    stranger.field("#explain").click()
    stranger.field("#least").send_keys("0.999")
    stranger.submit(line)
    assert stranger.each(".answer") == [f"No answer The best guess, {best.text}, has only {best.score:.1%}."]
    assert set(stranger.each("mark")) == {word["text"] for word in best.details["explanation"]} != set()
    assert stranger.each(".input") == [line]


def test_spans_are_marked_and_text_stays_text(phone):
    line = f"😀 {lines_of('tagger')[0]} <img src=x> <b>{'w' * 200}</b> &amp;"
    with serving(EXPORTS / "tagger") as server:
        (found,) = server.outputs("/predict", [line])
        phone.visit(server)
        phone.submit(line)
        assert phone.each("mark", "e.firstChild.data") == [span["text"] for span in found["spans"]] != []
        assert [text.split()[0] for text in phone.each("mark small")] == [s["label"] for s in found["spans"]]
        assert not phone.each("#result img, #result b")
        unlabelled = "(e.querySelectorAll('small').forEach(label => label.remove()), e.textContent)"
        assert phone.each(".answer", unlabelled) == [line]
        phone.drawn("answers.js", "answered(arguments[0])", {"input": "a  b", "answer": "X Y", "spans": []})
        assert phone.each("mark") == ["aX", "bY"]
        span = {"text": "京", "label": "to", "start_char": 2, "end_char": 3, "probability": 0.925}
        phone.drawn("answers.js", "answered(arguments[0])", {"input": "𠮷北京。", "spans": [span]})
        assert phone.each(".answer") == ["𠮷北京to 92.5%。"]


def test_a_forecast_is_plotted_from_what_the_server_read(phone, forecaster):
    sales = 71_270_000 + 1350 * np.random.default_rng(0).integers(0, 999, 30)
    clean = ["date,sales", *(f"{day},{value}" for day, value in zip(DAYS, sales, strict=False))]
    messy = [f'{day:%d %b %Y},"{value:,.2f}"' for day, value in zip(DAYS, sales, strict=False)]
    rows = forecaster.outputs("/predict", clean)
    phone.visit(forecaster)
    phone.field("#file").send_keys(
        str(write("sales.csv", "\r\n".join(["\ufeffDATE,SALES", *messy[::-1]])).resolve())
    )
    phone.answered()

    # Each line is read off against the axes' own labels.
    levels = phone.each(
        ".level", "[+e.previousSibling.getAttribute('y1'), +e.textContent.replaceAll(',', '')]"
    )
    value_at = np.poly1d(np.polyfit(*np.transpose(levels), 1))
    history, median, band = (
        np.array(
            re.findall(r"([\d.]+),([\d.]+)", phone.each(f".plot .{name}", "e.getAttribute('d')")[0]), float
        )
        for name in ("history", "median", "interval")
    )
    assert value_at(history[:, 1]) == pytest.approx(sales, abs=1)
    assert value_at(median[:, 1]) == pytest.approx([row["sales"] for row in rows], abs=1)
    ends = [*(row["sales_q10"] for row in rows), *(row["sales_q90"] for row in rows[::-1])]
    assert value_at(band[:, 1]) == pytest.approx(ends, abs=1)
    dates = dict(zip([*history[:, 0], *median[:, 0]], map(str, DAYS), strict=True))
    labels = phone.each(".time", "[+e.getAttribute('x'), e.textContent]")
    assert len(labels) > 1 and all(dates[x] == text for x, text in labels)
    assert all(
        0 <= left < right <= 360
        for left, right in phone.each("text", "(b => [b.left, b.right])(e.getBoundingClientRect())")
    )
    assert phone.each(".legend span") == ["history", "forecast", "80% interval"]

    phone.submit("\n".join(clean[:4]))
    assert "the table has only 3" in phone.each(".notice")[0]
    phone.drawn("forecasts.js", "forecasts(arguments[0], 300)", 30 * forecaster.outputs("/forecast", clean))
    assert len(phone.each(".plot")) == 30


@pytest.mark.parametrize(
    ("content", "message"),
    [("café".encode("cp1252"), "is not UTF-8 text"), (b"a" * 1_000_001, "1,000,000 bytes")],
    ids=["cp1252", "large"],
)
def test_a_file_that_cannot_be_sent_is_refused(phone, forecaster, tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    phone.visit(forecaster)
    phone.field("#file").send_keys(str(tmp_path / "a.csv"))
    assert message in phone.wait(".error")[0]


def test_each_sequence_of_a_ts_file_is_answered(phone):
    stored = json.loads((ROOT / "tests/runs/format-3/rocket/answers.json").read_text())
    header = "# Made up\n@problemName bumps\n@univariate false\n@classLabel false\n@data\n"
    with serving(ROOT / "tests/exports/format-3/rocket") as server:
        phone.visit(server)
        phone.field("#explain").click()
        phone.field("#file").send_keys(str(write("new.ts", header + "\n".join(stored["lines"])).resolve()))
        phone.wait("mark")
    assert phone.each(".answer") == stored["answers"]


def test_a_newcomer_is_told_the_columns_and_can_try_an_example(phone, forecaster):
    phone.visit(forecaster)
    assert phone.each("h1") == ["forecaster"]
    assert "the columns date, sales. The rows are 1 day apart." in phone.each("#expects")[0]
    phone.field("#example").click()
    phone.answered()
    assert phone.each("figcaption") == ["sales"] and not phone.each(".notice")


def sent(phone, path):
    phone.field(f"[data-path='{path}'] button").click()
    status, _, body = phone.wait(f"[data-path='{path}'] pre")[0].partition("\n")
    return int(status), json.loads(body)


def test_the_docs_list_the_fields_and_send_a_request(phone, pairs):
    phone.visit(pairs, "docs")
    assert "POST /generate" in phone.each("h2") and not phone.each("#token")
    fields = {text.partition(".")[0] for text in phone.each("li")}
    assert {"beam: integer from 1 to 32, optional", "tokens: integer, by default 200"} < fields
    body = json.loads(phone.each("[data-path='/predict'] textarea", "e.value")[0])
    assert sent(phone, "/predict") == (200, {"outputs": pairs.outputs("/predict", body["inputs"])})
    assert sent(phone, "/score")[0] == 422


def test_the_docs_send_a_token(stranger, locked):
    stranger.visit(locked, "docs")
    assert sent(stranger, "/model")[0] == 401
    stranger.field("#token").send_keys(TOKEN)
    assert sent(stranger, "/predict")[1]["outputs"][0]["answer"]


def test_a_page_on_another_port_cannot_make_the_server_work(phone, pairs):
    send = "return fetch(arguments[0], {method: 'POST', mode: 'no-cors', body: new Blob([arguments[1]])})"
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        phone.driver.get(f"http://127.0.0.1:{site.server_port}/")
        phone.driver.execute_script(send, f"{pairs.address}predict", json.dumps({"inputs": ["ab"]}))
        site.shutdown()
    assert pairs.metric('seqyard_requests_total{path="/predict",status="403"}') == 1
