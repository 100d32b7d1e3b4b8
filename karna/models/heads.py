"""Which head serves a model class, and the model that answers when none is named."""

from transformers import PreTrainedModel

from karna.models.encoder import EncoderProcessor
from karna.models.language_model import LanguageModelProcessor
from karna.models.processor import Processor

DEFAULT_MODEL = "google/flan-t5-base"
DEFAULT_MODEL_REVISION = "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"


def get_processor_class(model_class: type[PreTrainedModel]) -> type[Processor]:
    """Return the processor that `model_class` names, or else that of the built-in head for its kind."""
    default_class = LanguageModelProcessor if model_class.can_generate() else EncoderProcessor
    return getattr(model_class, "processor_class", default_class)
