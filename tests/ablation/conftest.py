import gc
import shutil

import pytest
from transformers import Trainer

from tests.helpers import SAMPLE_DIRECTORY


@pytest.fixture(autouse=True)
def freeze_existing_objects():
    """Every run collects garbage, which would otherwise traverse all imported modules."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def study(encoder_directories, tmp_path):
    base = {
        "model": str(encoder_directories["bert"]),
        "data": str(shutil.copytree(SAMPLE_DIRECTORY / "coin", tmp_path / "coin")),
        "conceptnet": str(SAMPLE_DIRECTORY / "graph.csv"),
        "knowledge_form": "phrases",
        "layout": "shared",
        "max_steps": 3,
        "learning_rate": "2e-2",
        "disable_tqdm": True,
    }
    return {"base": base, "seeds": [0], "output_dir": str(tmp_path / "out")}


@pytest.fixture
def trainers(monkeypatch):
    """The trainer of each call to `train`."""
    recorded_trainers = []
    train = Trainer.train

    def record_and_train(trainer, *args, **kwargs):
        recorded_trainers.append(trainer)
        return train(trainer, *args, **kwargs)

    monkeypatch.setattr(Trainer, "train", record_and_train)
    return recorded_trainers
