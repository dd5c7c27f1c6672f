"""`mrtool.view`."""

from __future__ import annotations

import os
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

from mrtool._util.arguments import whole_number
from mrtool._util.files import PathLike
from mrtool.dataset.discovery import find_sets
from mrtool.errors import FormatError, OutputError, UsageError
from mrtool.inspection.api import Checks
from mrtool.model.schema_files import SchemaLike, load_template
from mrtool.storage.urls import is_remote
from mrtool.viewer.server import SiteServer
from mrtool.viewer.shown_set import ShownSet
from mrtool.viewer.site import Site


class Viewer:
    """Pages that are being served, until `close` or the end of the program. Made by `mrtool.view`."""

    def __init__(self, server: SiteServer) -> None:
        self._server = server
        self._thread = threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()

    @property
    def url(self) -> str:
        """The address of the first page, with the token that every request needs."""
        return self._server.url

    def open_browser(self) -> None:
        """Show the first page, if there is a screen. Without one, Python would start a text browser."""
        if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
            threading.Thread(target=webbrowser.open, args=(self.url,), daemon=True).start()

    def wait(self) -> None:
        """Block until Ctrl-C, or until another thread closes the viewer."""
        # On Windows, Ctrl-C does not end a wait that has no timeout.
        while self._thread.is_alive():
            self._thread.join(0.5)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._server.site.close()

    def __enter__(self) -> Viewer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<mrtool.Viewer {self.url}>"


def view(
    path: PathLike,
    *,
    port: int = 0,
    browser: bool = True,
    marks: PathLike | None = None,
    schema: SchemaLike | None = None,
    tokenizer: PathLike | None = None,
    images: bool = False,
) -> Viewer:
    """Serve pages on a set, or on the sets of a folder, and return at once. The arguments are the options of `view`."""
    port = whole_number(port, "--port", 0, 65535)
    if is_remote(path):
        raise UsageError("Rows cannot be read in a bucket. First download the set with mrtool relocate.")
    checks = Checks(
        schema=None if schema is None else load_template(schema), images=images, tokenizer=tokenizer
    )
    # A wrong tokenizer or file of marks is to stop the command, not a page.
    _ = checks.given_tokenizer
    found = find_sets(path)
    sets = [
        ShownSet(one, checks, Path(marks).absolute() if marks else None, len(found) == 1) for one in found
    ]
    with suppress(FormatError):
        _ = sets[0].marks
    try:
        viewer = Viewer(SiteServer(Site(sets), port))
    except OSError as error:
        raise OutputError(
            f"Port {port} cannot be used ({error.strerror}). Leave out --port for a free one."
        ) from None
    if browser:
        viewer.open_browser()
    return viewer
