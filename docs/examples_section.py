"""An extension of griffe, which parses the docstrings for the API reference."""

import griffe


class ExamplesSection(griffe.Extension):
    """Render the `>>>` lines under `Example:` as code. griffe does that only under `Examples:`."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
