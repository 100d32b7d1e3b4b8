"""CPU settings of the whole process, which a command or a script may change and the library may not."""


def tune_for_tensors() -> None:
    """Keep the allocator and thread settings of `MultipleChoiceTrainer.train` for the rest of this process.

    Environment variables that the user has set take precedence.
    """
    from karna.training.threads import restore_thread_count
    from karna.utils.allocator import set_memory_retention

    set_memory_retention(True)
    restore_thread_count()
