"""The built book, in a real browser."""

from urllib.parse import unquote, urlsplit

import pytest
import yaml
from toys import ROOT

TOC = yaml.safe_load((ROOT / "_toc.yml").read_text())
PAGES = [TOC["root"], *(chapter["file"] for part in TOC["parts"] for chapter in part["chapters"])]


@pytest.mark.parametrize("name", PAGES)
def test_a_page_loads_whole_from_a_file_and_from_a_sub_path(page, built, served, name):
    for base in (served, built.as_uri()):
        page.goto(f"{base}/{name}.html")
        assert page.problems == []
        assert page.evaluate("[...document.images].filter((image) => !image.naturalWidth).length") == 0
        assert (
            page.locator(".math:not(:has(.katex)), .katex-error, [data-explorer]:not(:has(svg))").count() == 0
        )

    for link in map(urlsplit, set(page.evaluate("[...document.links].map((link) => link.href)"))):
        if link.scheme == "file":
            target = built / unquote(link.path)
            assert target.is_file(), link.path
            assert not link.fragment or f'id="{unquote(link.fragment)}"' in target.read_text(), link
    images = page.evaluate("[...document.images].map((image) => image.src)")
    own = [built / f"{name}.html", *(built / unquote(urlsplit(image).path) for image in images)]
    assert sum(path.stat().st_size for path in own) < 2e6

    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 360")
