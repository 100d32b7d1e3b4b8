"""A text-to-text or causal language model that scores each choice by its likelihood."""

from karna.models.language_model.language_model_processor import LanguageModelProcessor
from karna.models.language_model.language_model_settings import LanguageModelSettings

__all__ = ["LanguageModelProcessor", "LanguageModelSettings"]
