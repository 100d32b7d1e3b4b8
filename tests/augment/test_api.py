"""The API client, against local servers."""

import hashlib
import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from karna import KarnaError
from karna.augment import Augmenter, ConceptNetAPI, Edge

pytestmark = pytest.mark.usefixtures("cache")

UNKNOWN_TERM_BODY = json.dumps({"edges": [], "error": {"status": 404}}).encode()


def create_assertion(relation, start_uri, end_uri, weight=1.0):
    return {"rel": {"@id": f"/r/{relation}"}, "start": {"@id": start_uri}, "end": {"@id": end_uri}, "weight": weight}


def create_paginating_handler(assertions, url_paths):
    """Serve `assertions` as the real server does: filtered by language on request, and truncated at 10,000."""

    def handle_request(request):
        url_paths.append(request.path)
        query = parse_qs(urlsplit(request.path).query)
        offset, limit, (prefix,) = int(query["offset"][0]), int(query["limit"][0]), query.get("other", ["/c"])
        matches = [assertion for assertion in assertions if assertion["end"]["@id"].startswith(f"{prefix}/")][:10_000]
        page = {"edges": matches[offset : offset + limit]}
        if offset + limit < len(matches):
            page["view"] = {"nextPage": request.path.replace(f"offset={offset}", f"offset={offset + limit}")}
        return 200, {}, json.dumps(page).encode()

    return handle_request


@pytest.fixture
def recorded_api(start_http_server, real_data_directory):
    """A client of a server that replays recorded pages. The last page of "cake" is missing."""

    def handle_request(request):
        url = urlsplit(request.path)
        term, (offset,) = url.path.split("/")[3], parse_qs(url.query)["offset"]
        name = f"{term}_offset{offset}" if term in ("had", "cake") else "transcribed_unknown_node"
        path = real_data_directory / f"conceptnet/api/{name}.json"
        return (200, {}, path.read_bytes()) if path.exists() else (404, {}, b"{}")

    return ConceptNetAPI(start_http_server(handle_request), seconds_per_request=0)


def test_api_reads_all_pages(recorded_api, real_data_directory):
    expected_triples = set()
    for path in (real_data_directory / "conceptnet/api").glob("had_*"):
        for assertion in json.loads(path.read_bytes())["edges"]:
            uris = assertion["start"]["term"], assertion["end"]["term"]
            if all(uri.startswith("/c/en/") for uri in uris):
                terms = [uri.removeprefix("/c/en/").replace("_", " ") for uri in uris]
                expected_triples.add((assertion["rel"]["label"], *terms))
    assert {edge[:3] for edge in recorded_api.edges("had")} == expected_triples != set()
    assert recorded_api.edges("lincolnnnnn") == []


def test_api_reports_missing_page_as_failure(recorded_api):
    with pytest.raises(KarnaError, match=r"request failed \(status 404\)"):
        recorded_api.edges("cake")


def test_api_retries_with_backoff_and_caches(start_http_server, monkeypatch):
    assertion = create_assertion("UsedFor", "/c/en/bread_knife/n", "/c/en/cut", 2)
    responses = [
        (429, {"Retry-After": 7}, b"{}"),
        (502, {}, b"<html>"),
        (200, {}, json.dumps({"edges": [assertion]}).encode()),
    ]
    sleep_seconds = []
    monkeypatch.setattr(time, "sleep", sleep_seconds.append)
    url = start_http_server(lambda _: responses.pop(0))
    for _ in range(2):
        assert Augmenter(ConceptNetAPI(url)).phrases("bread knives", "cut") == ["a bread knife is used for cutting"]
    assert [seconds for seconds in sleep_seconds if seconds > 1] == [7, 2]
    assert len([seconds for seconds in sleep_seconds if 0 < seconds <= 1]) == 2  # The rate limit, between 3 requests.


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"error": {"status": 500}}', "status 500"),
        (b"{}", "KeyError: 'edges'"),
        (b'{"edges": [{"start": null}]}', "TypeError"),
    ],
)
def test_api_does_not_cache_failure(start_http_server, body, message):
    responses = [(200, {"Retry-After": "soon"}, body)] * 2 + [(200, {}, UNKNOWN_TERM_BODY)]
    api = ConceptNetAPI(start_http_server(lambda _: responses.pop(0)), retries=1, seconds_per_request=0)
    with pytest.raises(KarnaError, match=message):
        api.edges("cat")
    assert api.edges("cat") == responses == []


def test_api_queries_one_language_if_node_is_truncated(start_http_server):
    assertions = [create_assertion("Synonym", "/c/en/water", f"/c/fr/eau_{index}") for index in range(10_000)]
    assertions.append(create_assertion("IsA", "/c/en/water", "/c/en/liquid"))
    api = ConceptNetAPI(start_http_server(create_paginating_handler(assertions, [])), seconds_per_request=0)
    assert api.edges("water") == [Edge("IsA", "water", "liquid")]


def test_api_rejects_and_does_not_cache_truncated_node(start_http_server):
    assertions = [create_assertion("RelatedTo", "/c/en/water", f"/c/en/word{index}") for index in range(10_001)]
    api = ConceptNetAPI(start_http_server(create_paginating_handler(assertions, [])), seconds_per_request=0)
    with pytest.raises(KarnaError, match="truncates this node at 10,000"):
        api.edges("water")
    del assertions[9_999:]
    assert len(api.edges("water")) == 9_999


def test_api_ignores_cache_entries_of_version_1(start_http_server, cache):
    assertions = [create_assertion("IsA", "/c/en/water", "/c/en/liquid")]
    api = ConceptNetAPI(start_http_server(create_paginating_handler(assertions, [])), seconds_per_request=0)
    (server_directory,) = (cache / "api").iterdir()
    (server_directory / f"{hashlib.sha256(b'/c/en/water').hexdigest()[:32]}.json").write_text("[]")
    assert api.edges("water") == [Edge("IsA", "water", "liquid")]


def test_api_percent_encodes_term(start_http_server):
    url_paths = []
    api = ConceptNetAPI(start_http_server(create_paginating_handler([], url_paths)), seconds_per_request=0)
    api.edges_at("../x y?z=#é")
    assert url_paths == ["/c/en/..%2Fx_y%3Fz%3D%23%C3%A9?offset=0&limit=1000"]
