"""Dumps, the index, its cache and term lookup."""

import gzip
import hashlib
import json
import pickle
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karna import KarnaError
from karna.augment import ConceptNet, Edge, conceptnet, index_cache
from karna.utils.downloads import Download
from tests.helpers import limit_file_size, run_python

KNIFE_EDGE = Edge("UsedFor", "knife", "cut")


def format_assertion(relation, start, end, weight=1.0):
    details = json.dumps({"surfaceText": 'say "weight": 9', "weight": weight})
    return f"/a/[/r/{relation}/,{start}/,{end}/]\t/r/{relation}\t{start}\t{end}\t{details}\n"


DUMP = "".join(format_assertion("IsA", f"/c/en/word_{index}/n", "/c/en/thing") for index in range(200))


def assert_matches_reference_reader(path, language="en"):
    weights = {}
    for line in path.read_text(encoding="utf-8").split("\n")[:-1]:
        _, relation, start, end, details = line.split("\t")
        if start.startswith(f"/c/{language}/") and end.startswith(f"/c/{language}/"):
            triple = (relation.removeprefix("/r/"), *(uri.split("/")[3].replace("_", " ") for uri in (start, end)))
            weights[triple] = max(weights.get(triple, 0), json.loads(details)["weight"])
    edges = [Edge(*triple, weight) for triple, weight in weights.items()]
    graph = ConceptNet.load(path, language=language)
    for term in {term for edge in edges for term in (edge.start, edge.end)}:
        assert sorted(graph.edges(term)) == sorted(edge for edge in edges if term in (edge.start, edge.end))
    assert graph.edges("zxqv") == []


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


TERM_URIS = st.builds(
    "/c/{}/{}{}".format,
    st.sampled_from(["en", "en", "en", "enm", "fr"]),
    st.from_regex(r"[abé猫'\"!]{1,2}(_[ab])?", fullmatch=True),
    st.sampled_from(["", "/n", "/v/wikt/en_1"]),
)
RELATIONS = st.sampled_from(["IsA", "NotDesires", "dbpedia/genre"])


@pytest.mark.parametrize("language", ["en", "fr"])
@given(st.lists(st.tuples(RELATIONS, TERM_URIS, TERM_URIS, st.floats(0, 30)), max_size=80))
def test_load_matches_reference_reader_on_random_dumps(language, assertions):
    assertions = [("IsA", f"/c/{language}/a", f"/c/{language}/b"), *assertions]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "dump.csv")
        path.write_text("".join(format_assertion(*assertion) for assertion in assertions), "utf-8")
        assert_matches_reference_reader(path, language)
        # The same URIs as tuples give the same index.
        assert ConceptNet.load(assertions, language=language).fingerprint == (
            ConceptNet.load(path, language=language).fingerprint
        )


def test_load_matches_reference_reader_on_real_dumps(real_data_directory, tmp_path):
    assert_matches_reference_reader(real_data_directory / "conceptnet/assertions-official-sample.csv")
    compressed_dump = (real_data_directory / "conceptnet/assertions-multilingual.csv.gz").read_bytes()
    (tmp_path / "dump.csv").write_bytes(gzip.decompress(compressed_dump))
    assert_matches_reference_reader(tmp_path / "dump.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mid-json.csv", DUMP[:-2].encode()),
        ("mid-row.csv", (DUMP + "/a/[/r/IsA/,/c/fr/x").encode()),
        ("other-language.csv", (DUMP + format_assertion("IsA", "/c/fr/a", "/c/fr/b")[:-4]).encode()),
        ("dump.csv.gz", gzip.compress(DUMP.encode())[:-9]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_rejects_truncated_dump_and_caches_nothing(tmp_path, cache, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(KarnaError, match=f"{name}: .*(truncated|cut off)"):
        ConceptNet.load(tmp_path / name)
    assert not list(cache.rglob("*.npy"))


def test_load_accepts_crlf_blank_lines_and_no_final_newline(tmp_path):
    (tmp_path / "dump.csv").write_text(DUMP.replace("\n", "\r\n\n").rstrip())
    assert len(ConceptNet.load(tmp_path / "dump.csv").edges("thing")) == 200


def test_load_downloads_by_name(start_http_server, cache, monkeypatch):
    url = start_http_server(lambda _: (200, {}, DUMP.encode()))
    download = Download(f"{url}/assertions.csv", hashlib.sha256(DUMP.encode()).hexdigest())
    monkeypatch.setattr(conceptnet, "DUMP_DOWNLOAD", download)
    graph = ConceptNet.load("conceptnet")
    assert (graph.source, len(graph.edges("thing"))) == ("conceptnet", 200)


def test_load_detects_corruption_of_any_index_file(graph, tmp_path):
    graph.save(tmp_path)
    assert ConceptNet.load(tmp_path).edges("knife") == graph.edges("knife") != []
    for path in [tmp_path / "index.json", *tmp_path.glob("*.npy")]:
        content = path.read_bytes()
        for corrupt_content in (content[:-3], content[:-3] + bytes([content[-3] ^ 1]) + content[-2:]):
            path.write_bytes(corrupt_content)
            with pytest.raises(KarnaError, match="corrupt"):
                ConceptNet.load(tmp_path)
        path.write_bytes(content)


def test_load_rejects_newer_index_format(graph, tmp_path):
    graph.save(tmp_path)
    (tmp_path / "index.json").write_text('{"format_version": 99}')
    with pytest.raises(KarnaError, match="Upgrade karna"):
        ConceptNet.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.txt", "mine"),
        ("weights.npy", "mine"),
        ("index.json", '{"pages": ["home"]}'),
        ("index.json", '{"format_version": 1, "language": "en"}'),
        ("index.json", "[]"),
    ],
)
def test_save_rejects_directory_of_other_files(graph, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(KarnaError, match="not an index that karna saved"):
            graph.save(path)
    assert read_files(tmp_path) == {name: content.encode()}


def test_save_replaces_index_and_keeps_other_files(graph, tmp_path):
    graph.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    ConceptNet.load([KNIFE_EDGE]).save(tmp_path)
    assert ConceptNet.load(tmp_path).edges("knife") == [KNIFE_EDGE]
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("max_bytes", [0, 100, 1000, 2000])
def test_save_keeps_old_index_if_write_is_truncated(tmp_path, max_bytes):
    ConceptNet.load([KNIFE_EDGE]).save(tmp_path)
    old_files = read_files(tmp_path)
    new_graph = ConceptNet.load([("IsA", f"word{index}", "thing") for index in range(300)])
    with pytest.raises(KarnaError, match="could not write"), limit_file_size(max_bytes):
        new_graph.save(tmp_path)
    assert read_files(tmp_path) == old_files


# For each directory in argv, a child saves there and gets SIGKILL before one more file operation than the last.
SAVE_WITH_SIGKILL = """
import os, signal, sys
from karna.augment import ConceptNet

graph = ConceptNet.load(sys.argv[1])
for remaining_operations, directory in enumerate(sys.argv[2:]):
    def count_operation(event, _):
        global remaining_operations
        if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir"):
            if remaining_operations == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            remaining_operations -= 1

    if os.fork() == 0:
        sys.addaudithook(count_operation)
        graph.save(directory)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_save_leaves_old_or_new_index_after_sigkill(graph, tmp_path):
    old_graph = ConceptNet.load([KNIFE_EDGE])
    graph.save(tmp_path / "new")
    directories = [tmp_path / str(index) for index in range(80)]
    for directory in directories:
        old_graph.save(directory)
    exit_codes = run_python("-c", SAVE_WITH_SIGKILL, tmp_path / "new", *directories).stdout.split()
    assert (int(exit_codes[0]), int(exit_codes[-1])) == (-signal.SIGKILL, 0)
    fingerprints = {ConceptNet.load(directory).fingerprint for directory in directories}
    assert fingerprints == {old_graph.fingerprint, graph.fingerprint}


def test_cache_indexes_dump_again_only_if_it_changes(tmp_path, cache, monkeypatch):
    path = tmp_path / "dump.csv"
    path.write_text(DUMP * 50)
    fingerprint = ConceptNet.load(path).fingerprint
    with monkeypatch.context() as patch:
        patch.setattr(index_cache, "read_dump", None)
        patch.delattr("karna.utils.cache.compute_sha256")
        assert ConceptNet.load(path).fingerprint == fingerprint
    path.write_text(DUMP.replace("thing", "thang") * 50)
    assert len(ConceptNet.load(path).edges("thang")) == 200


def test_cache_rebuilds_corrupt_index(tmp_path, cache):
    (tmp_path / "dump.csv").write_text(DUMP)
    ConceptNet.load(tmp_path / "dump.csv")
    next(cache.rglob("others.npy")).write_bytes(b"")
    assert len(ConceptNet.load(tmp_path / "dump.csv").edges("thing")) == 200


def test_cache_ignores_table_index_of_release_0_3_1(tmp_path, cache):
    content = b"knife,UsedFor,cut\n"
    (tmp_path / "edges.csv").write_bytes(content)
    misread_graph = ConceptNet.load([Edge("knife", "usedfor", "cut")])
    misread_graph.save(cache / "graphs" / f"{hashlib.sha256(content).hexdigest()[:32]}-en-v1")
    assert ConceptNet.load(tmp_path / "edges.csv").edges("knife") == [KNIFE_EDGE]


def test_cache_supports_concurrent_processes(tmp_path, cache):
    (tmp_path / "dump.csv").write_text(DUMP * 50)
    code = "import sys; from karna.augment import ConceptNet; print(len(ConceptNet.load(sys.argv[1]).edges('thing')))"
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(run_python, "-c", code, tmp_path / "dump.csv") for _ in range(2)]
    assert [future.result().stdout for future in futures] == ["200\n"] * 2


def test_pickle_contains_no_arrays(graph):
    pickled_graph = pickle.dumps(graph)
    assert len(pickled_graph) < 1000
    assert pickle.loads(pickled_graph).edges("knife") == graph.edges("knife")


def test_pickle_keeps_loaded_graph_after_index_is_rewritten(graph, tmp_path):
    graph.save(tmp_path / "index")
    loaded_graph = ConceptNet.load(tmp_path / "index")
    earlier_pickle = pickle.dumps(loaded_graph)
    ConceptNet.load([("IsA", "knife", "weapon")]).save(tmp_path / "index")
    for pickled_graph in (earlier_pickle, pickle.dumps(loaded_graph)):
        assert pickle.loads(pickled_graph).edges("knife") == graph.edges("knife")
    assert pickle.dumps(ConceptNet.load(tmp_path / "index")) != earlier_pickle  # `Dataset.map` hashes the pickle


def test_pickle_supports_in_memory_graph():
    assert pickle.loads(pickle.dumps(ConceptNet.load([KNIFE_EDGE]))).edges("knife") == [KNIFE_EDGE]


@pytest.mark.parametrize("stored_term", ["t shirt", "t-shirt"])
@pytest.mark.parametrize(
    "query",
    ["t-shirt", "a T-Shirt", "t_shirt", "/c/en/t_shirt", "/c/en/t-shirt/n", "http://conceptnet.io/c/en/t_shirt"],
)
def test_edges_finds_hyphenated_term_and_uri(stored_term, query):
    edge = Edge("IsA", stored_term, "shirt")
    assert ConceptNet.load([edge]).edges(query) == [edge]


def test_edges_ignores_uri_of_other_language():
    assert ConceptNet.load([("IsA", "gift", "present")]).edges("/c/de/gift") == []
