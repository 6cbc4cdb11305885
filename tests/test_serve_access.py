"""Who may use `seqyard serve` and `seqyard board`: no other site's page, and from afar only with a token."""

import re
from contextlib import closing
from http.client import HTTPConnection

import pytest

import seqyard
from browser import board
from servers import serving
from support import EXPORTS

BODY = {"inputs": ["to rome"]}
FORM, JSON = "application/x-www-form-urlencoded", "application/json"


@pytest.fixture(scope="module")
def server():
    with serving(EXPORTS / "tagger", SEQYARD_ALLOWED_HOSTS="Models.Example, other.example:8443") as started:
        yield started


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Content-Type": FORM}, 200),  # curl -d
        ({"Content-Type": "Application/JSON; charset=utf-8"}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000", "Content-Type": JSON}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "models.example"}, 200),
        ({"Host": "other.example"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin", "Content-Type": JSON}, 200),
        ({"Origin": "http://site.example", "Content-Type": JSON}, 403),
        ({"Origin": "null", "Content-Type": JSON}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000", "Content-Type": JSON}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, 403),
        ({"Host": "site.example:8000"}, 403),
        ({"Host": "localhost.site.example"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Host": "site.example", "Origin": "http://site.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "multipart/form-data; boundary=x"}, 415),
        ({"Host": "localhost", "Origin": "http://localhost", "Content-Type": FORM}, 415),
    ],
    ids=str,
)
def test_a_request_by_its_headers(server, headers, status):
    found = server.ask("/predict", BODY, **headers)
    assert (found[0], list(found[1])) == (status, ["outputs" if status == 200 else "detail"])


def test_no_path_answers_to_a_foreign_name_but_a_link_may_be_followed(server):
    for path in ("/", "/health", "/docs", "/openapi.json", "/metrics"):
        status, refusal = server.ask(path, Host="site.example")
        assert status == 403
        assert re.search("'site.example'.*SEQYARD_ALLOWED_HOSTS", refusal["detail"])
    assert server.ask("/", **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"})[0] == 200


def test_beyond_loopback_a_token_is_made_and_printed():
    with serving(EXPORTS / "tagger", "--host", "0.0.0.0") as server:
        said = "".join(server.process.stderr.readline() for _ in range(4))
        token = re.findall(r"Authorization: Bearer (\w{32,})\n", said)[0]
        assert f"http://localhost:{server.port}/#token={token}\n" in said
        assert server.ask("/predict", BODY)[0] == 401
        assert server.ask("/predict", BODY, Authorization=f"Bearer {token}", Host="models.example")[0] == 200
        assert server.ask("/health", Host="models.example")[0] == 200


def test_no_token_lets_programs_in_but_no_page():
    with serving(EXPORTS / "tagger", "--host", "0.0.0.0", "--no-token") as server:
        assert server.ask("/predict", BODY, Host="models.example")[0] == 200
        assert server.ask("/predict", BODY, Origin="http://site.example", **{"Content-Type": JSON})[0] == 403


def test_no_token_does_not_silently_undo_a_chosen_one(monkeypatch):
    monkeypatch.setenv("SEQYARD_TOKEN", "sesame")
    with pytest.raises(seqyard.InputError, match="no_token=True was given, but SEQYARD_TOKEN is set"):
        seqyard.serve(EXPORTS / "tagger", port=0, no_token=True)


def test_the_board_answers_no_other_site():
    with board(".") as address:

        def status(**headers):
            with closing(HTTPConnection(address.removeprefix("http://").strip("/"), timeout=100)) as asking:
                asking.request("GET", "/data/runs", headers=headers)
                return asking.getresponse().status

        assert (status(), status(Host="localhost:6006"), status(Origin=address.strip("/"))) == (200, 200, 200)
        assert (status(Host="site.example:6006"), status(Origin="http://site.example")) == (403, 403)
