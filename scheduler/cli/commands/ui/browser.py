"""Opens a link that holds a secret."""

import html
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def opened_in_browser(link: str) -> Iterator[None]:
    """By way of a private file, since every user of the machine can read a browser's command line."""
    with tempfile.NamedTemporaryFile("w", prefix="loadline-", suffix=".html") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">\n')
        file.flush()
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=(Path(file.name).as_uri(),), daemon=True).start()
        yield
