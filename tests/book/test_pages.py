"""The built book, in a real browser."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from playwright.sync_api import expect
from toys import ROOT

from bdlsparse.cli.address import with_launch_buttons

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
    assert page.evaluate(
        "[...document.querySelectorAll('.katex-display')].every((e) => e.scrollWidth <= e.clientWidth + 1)"
    )
    page.wait_for_function(
        """[...document.querySelectorAll('article table')].every((table) =>
            table.getBoundingClientRect().right <= 362 || !table.previousElementSibling.hidden)"""
    )
    for image in page.locator(".cell_output img").all():
        assert re.search(r"\w \w", image.get_attribute("alt"))
    page.wait_for_function(
        "[...document.querySelectorAll('picture img')].every((image) => image.currentSrc.includes('narrow'))"
    )


def test_a_search_for_single_letters_marks_only_words(page, served):
    page.goto(f"{served}/search.html?q=T+%3D+1%2FN+temperature")
    page.locator("#search-results li").first.wait_for()
    page.goto(f"{served}/book/introduction.html")
    page.locator(".highlighted").first.wait_for(state="attached")
    marked = page.locator(
        ".highlighted:not(rect)"
    ).all_text_contents()  # in a plot, a box lies behind the word
    assert {text.lower() for text in marked} == {"temperature"}


@pytest.mark.parametrize("query", ["cold", "T+%3D+1%2FN", "T%3D1%2FN", "learning+rate"])
def test_a_search_for_a_term_finds_the_glossary_first(page, served, query):
    page.goto(f"{served}/search.html?q={query}")
    expect(page.locator("#search-results li a").first).to_have_text("Glossary")
    page.locator(".context").nth(2).wait_for()
    assert not any(".pdf" in snippet for snippet in page.locator(".context").all_text_contents())


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("Figure+6", "Five chains"),
        ("fig+11", "With and without"),
        ("Table+4", "Prediction time"),
        ("install", "Install"),
    ],
)
def test_a_search_finds_its_heading_first_with_prose_as_the_snippet(page, served, query, first):
    page.goto(f"{served}/search.html?q={query}")
    expect(page.locator("#search-results li a").first).to_contain_text(first)
    page.locator(".context").first.wait_for()
    assert not re.search(r"\\\w|@title", " ".join(page.locator(".context").all_text_contents()))


def test_a_citation_leads_to_its_entry(page, built):
    for chapter in built.glob("notebooks/*.html"):
        article = chapter.read_text().partition("<article")[2].partition("</article")[0]
        assert 'bibliography.html"' not in article, chapter.name
    page.goto(f"{built.as_uri()}/notebooks/regression.html")
    page.get_by_role("link", name="Hernández-Lobato and Adams").click()
    expect(page.locator(":target")).to_contain_text("Probabilistic backpropagation", ignore_case=True)


def test_a_notebook_downloads_as_a_file(page, built, served):
    for base in (served, built.as_uri()):
        page.goto(f"{base}/notebooks/masks.html")
        with page.expect_download() as download:
            page.locator(".btn-download-source-button").dispatch_event("click")
        assert download.value.suggested_filename == "masks.ipynb"
        assert download.value.path().read_bytes() == (built / "_sources/notebooks/masks.ipynb").read_bytes()


def test_on_a_phone_the_contents_close_at_a_choice(page, served):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{served}/notebooks/masks.html")
    page.locator("button.secondary-toggle").last.click()
    page.locator(".bd-sidebar-secondary a").nth(1).click()
    expect(page.locator(".bd-sidebar-secondary")).not_to_be_in_viewport()


def test_on_a_phone_a_verdict_is_in_sight_with_its_heading(page, served):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{served}/book/introduction.html")
    verdict = page.locator("td.holds").last
    assert "both sides tuned" in verdict.evaluate("(td) => getComputedStyle(td, '::before').content")
    assert verdict.evaluate("(td) => td.getBoundingClientRect().right") <= 360


def test_a_term_leads_to_the_glossary_once_and_a_claim_to_its_evidence(page, served):
    page.goto(f"{served}/notebooks/random_masks.html")
    page.locator("a[href$='#term-NLL']").click()
    expect(page.locator(":target")).to_contain_text("NLL")
    page.goto(f"{served}/notebooks/scorecard.html")
    page.get_by_role("link", name="8. The headline").click()
    expect(page.locator(":target")).to_contain_text("8. ")
    page.goto(f"{served}/notebooks/scorecard.html#verdict-fmnist-8")
    heading = page.locator("tr:has(:target) td.fails").evaluate(
        "(td) => getComputedStyle(td, '::before').content"
    )
    assert heading == '"T\N{NBSP}=\N{NBSP}1"'
    page.locator(":target a").click()
    expect(page.locator(":target")).to_contain_text("8. ")


def test_with_an_address_a_chapter_has_a_colab_button_and_a_prose_page_has_none(tmp_path):
    config = yaml.safe_load((ROOT / "_config.yml").read_text())
    (tmp_path / "_config.yml").write_text(
        yaml.safe_dump(with_launch_buttons(config, "https://github.com/a/b"))
    )
    (tmp_path / "_toc.yml").write_text(
        "root: book/glossary\nchapters:\n- file: notebooks/method\nformat: jb-book"
    )
    shutil.copytree(ROOT / "book", tmp_path / "book", ignore=shutil.ignore_patterns("manual", "intro*"))
    (tmp_path / "notebooks").mkdir()
    shutil.copy(ROOT / "notebooks" / "method.ipynb", tmp_path / "notebooks")
    subprocess.run(
        [Path(sys.executable).with_name("jupyter-book"), "build", tmp_path], check=True, capture_output=True
    )
    prose, chapter = (
        (tmp_path / "_build/html" / f"{name}.html").read_text()
        for name in ("book/glossary", "notebooks/method")
    )
    assert "colab.research.google.com/github/a/b/blob/main/notebooks/method.ipynb" in chapter
    assert "colab.research" not in prose


def test_the_reference_has_an_explorers_arguments_and_traits(page, served):
    page.goto(f"{served}/book/manual/api.html")
    entry = page.locator("dl:has(> [id='bdlsparse.viz.GridExplorer'])")
    expect(entry).to_contain_text(
        re.compile(r"\(grid=None, \*\*settings\).*sparsity \(in percent\), metric", re.DOTALL)
    )
    expect(page.locator("article").first).not_to_contain_text("Alias for field")
