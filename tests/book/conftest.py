import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from toys import ROOT

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The book as plain `jupyter-book build .` makes it from the committed outputs."""
    folder = tmp_path_factory.mktemp("book")
    command = [
        Path(sys.executable).with_name("jupyter-book"),
        "build",
        ".",
        "-W",
        "--keep-going",
        "--path-output",
        folder,
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return folder / "_build" / "html"


@pytest.fixture(scope="session")
def served(built):
    """The book's address under a sub-path of a server on loopback."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=built.parents[1])
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/_build/html"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("BDLSPARSE_BROWSER", ""), "chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "no Chromium: the pages are not tested in a browser"
        )
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A page that lists its `problems`. A request for anything off this machine is one, and is not sent."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, reduced_motion="reduce")
    page.problems = []

    def refuse(route):
        page.problems.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(lambda url: url.startswith("http") and urlsplit(url).hostname != "127.0.0.1", refuse)
    page.on("pageerror", lambda error: page.problems.append(f"script error: {error}"))
    page.on(
        "response", lambda response: response.status < 400 or page.problems.append(f"missing: {response.url}")
    )
    yield page
    page.close()
