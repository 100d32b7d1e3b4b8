"""A SQLite cache of parses and sentence model outputs, so that each text is processed once."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import TypeVar

from karna.errors import KarnaError
from karna.utils.cache import get_cache_directory

T = TypeVar("T")
Parse = TypeVar("Parse", str, bytes)

_LOCK_TIMEOUT_SECONDS = 600


def get_or_parse(
    texts_by_key: Mapping[bytes, T], parse_texts: Callable[[list[T]], Iterable[Parse]]
) -> dict[bytes, Parse]:
    """Read parses from the cache, and compute and store those that are missing.

    Args:
        texts_by_key: The texts, each under a hash of the text and the parser.
        parse_texts: Returns the serialized parse of each text in a list. It is called only if a parse is missing.

    Returns:
        The serialized parse for each key.
    """
    path = get_cache_directory("parses") / "elements.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS parses (key BLOB PRIMARY KEY, elements TEXT)")
            parses: dict[bytes, Parse] = {}
            for key in texts_by_key:
                parses.update(connection.execute("SELECT key, elements FROM parses WHERE key = ?", [key]))
            if missing_keys := [key for key in texts_by_key if key not in parses]:
                new_parses = dict(zip(missing_keys, parse_texts([texts_by_key[key] for key in missing_keys])))
                with connection:
                    connection.executemany("INSERT OR IGNORE INTO parses VALUES (?, ?)", new_parses.items())
                parses |= new_parses
    except sqlite3.Error as error:
        raise KarnaError(f"{path}: the parse cache is unusable ({error}). Free disk space, or delete it.") from error
    return parses
