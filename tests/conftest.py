import gc
import os
import re
import string
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import hypothesis
import pytest

import karna
from karna.augment import ConceptNet
from tests.helpers import SAMPLE_DIRECTORY, train_and_save_model

# Tests compare float32 results, in subprocesses too, so no CPU may select bfloat16 by default.
os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KARNA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def frozen_heap():
    """Each `Trainer.train()` runs a full collection, which would scan the imported modules for 0.3 s."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KARNA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data_directory():
    if "KARNA_TEST_DATA" not in os.environ:
        pytest.skip("KARNA_TEST_DATA is not set")
    return Path(os.environ["KARNA_TEST_DATA"])


@pytest.fixture(scope="session")
def rows():
    """Sixteen questions on four passages, with two, three or four choices."""
    sample = karna.load_dataset(SAMPLE_DIRECTORY / "coin", split="train").to_list()[:16]
    columns = ("id", "context", "question", "label", "question_type")
    return [
        {name: row[name] for name in columns} | {"choices": row["choices"] + ["a red door", "nobody"][: index % 3]}
        for index, row in enumerate(sample)
    ]


@pytest.fixture(scope="session")
def graph():
    return ConceptNet.load(SAMPLE_DIRECTORY / "graph.csv")


@pytest.fixture(scope="session")
def encoder_directories(tmp_path_factory):
    """A directory for each architecture, with a tiny random encoder and no head."""
    import torch
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel

    words = {
        word for path in SAMPLE_DIRECTORY.glob("coin/*") for word in re.findall("[a-z]+", path.read_text().lower())
    }
    word_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words | set(string.punctuation))]
    byte_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    word_ids, byte_ids = (
        {token: index for index, token in enumerate(tokens)} for tokens in (word_tokens, byte_tokens)
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
    bert_options = {**sizes, "intermediate_size": 32, "hidden_dropout_prob": 0.0}
    architectures = {
        "bert": (transformers.BertTokenizer(vocab=word_ids), bert_options),
        "roberta": (transformers.RobertaTokenizer(vocab=byte_ids, merges=[]), {**bert_options, "type_vocab_size": 1}),
        "distilbert": (transformers.DistilBertTokenizer(vocab=word_ids), {**sizes, "hidden_dim": 32}),
        "electra": (transformers.BertTokenizer(vocab=word_ids), {**bert_options, "embedding_size": 16}),
    }
    directories = {}
    for model_type, (tokenizer, settings) in architectures.items():
        torch.manual_seed(0)
        directories[model_type] = directory = tmp_path_factory.mktemp(model_type)
        config = transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **settings)
        transformers.AutoModel.from_config(config).save_pretrained(directory)
        tokenizer.save_pretrained(directory)
    return directories


@pytest.fixture(scope="session")
def spacy_model():
    import spacy

    model = os.environ.get("KARNA_TEST_SPACY_MODEL", "en_core_web_md")
    if "KARNA_TEST_SPACY_MODEL" not in os.environ and not spacy.util.is_package(model):
        pytest.skip("en_core_web_md is not installed, and KARNA_TEST_SPACY_MODEL is not set")
    return model


@pytest.fixture(scope="session")
def mined_rules_directory(tmp_path_factory, spacy_model):
    """Rules of every relation, whose sources are then deleted."""
    directory = tmp_path_factory.mktemp("rules")
    sources = {
        "stories": (SAMPLE_DIRECTORY / "stories.csv").read_text(),
        "conceptnet": "UsedFor,knife,cut,3\nAntonym,hot,cold,1\n",
        "wikipedia": "".join(f"P{index}\tDog\n" for index in range(4)) + "P0\tCat\nP9\tCat\nP8\tSea\n",
    }
    source_paths = {name: directory / f"{name}.csv" for name in sources}
    for name, path in source_paths.items():
        path.write_text(sources[name])
    karna.mine(output_dir=directory / "mined", spacy_model=spacy_model, **source_paths)
    for path in source_paths.values():
        path.unlink()
    return directory / "mined"


@pytest.fixture(scope="session")
def trained_model_directory(encoder_directories, rows, tmp_path_factory):
    train_and_save_model(encoder_directories["bert"], directory := tmp_path_factory.mktemp("trained"), rows)
    return directory


@pytest.fixture
def start_http_server():
    """Start a local server from a function of the request that gives status, headers and body."""
    servers = []

    def start_server(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = respond(self)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()
