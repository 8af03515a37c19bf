"""The book's Sphinx extension: figures for phones and screen readers, links to the glossary, and buttons."""

import base64
import hashlib
import inspect
import json
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

import traitlets
from docutils import nodes
from sphinx import addnodes

from bdlsparse.study.parameters import PAGES_VARIABLE
from bdlsparse.viz.page_pictures import METADATA
from bdlsparse.viz.widget import Explorer

GLOSSARY = Path("book", "glossary.md")


def setup(app: Any) -> dict[str, bool]:
    os.environ[PAGES_VARIABLE] = "1"  # for the kernels of the prose pages
    app.connect("doctree-read", adapt_figures, priority=400)  # before the images are collected
    app.connect("doctree-read", link_terms)
    app.connect("doctree-read", keep_temperatures_whole)
    app.connect("doctree-resolved", aim_citations)
    app.connect("build-finished", wrap_notebooks)
    app.connect("html-page-context", mend_buttons, priority=600)  # after the theme has made them
    app.connect("autodoc-process-signature", explorer_signature)
    app.connect("autodoc-process-docstring", explorer_traits)
    app.connect("autodoc-skip-member", skip_described_member)
    return {"parallel_read_safe": True}


def adapt_figures(app: Any, doctree: nodes.document) -> None:
    page, notes = app.env.docname, {}
    executed = Path(app.outdir).parent / "jupyter_execute" / f"{page}.ipynb"
    for cell in json.loads(executed.read_bytes())["cells"] if executed.exists() else []:
        for output in cell.get("outputs", []):
            if note := output.get("metadata", {}).get(METADATA):
                # myst-nb names a picture's file by this hash.
                notes[hashlib.sha256(base64.b64decode(output["data"]["image/png"])).hexdigest()] = note
    for image in list(doctree.findall(nodes.image)):
        name = Path(image["uri"]).stem
        if note := notes.get(name):
            image["alt"] = note["alt"]
        if note and "narrow" in note:
            target = Path(app.outdir, "_images", f"{name}-narrow.png")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(base64.b64decode(note["narrow"]))
            url = "../" * page.count("/") + f"_images/{target.name}"
            source = f'<source media="(max-width: 540px)" srcset="{url}">'
            opening, closing = (
                nodes.raw("", text, format="html") for text in (f"<picture>{source}", "</picture>")
            )
            image.replace_self([opening, image.deepcopy(), closing])


def link_terms(app: Any, doctree: nodes.document) -> None:
    """Link each term of the glossary where a page's prose first uses it."""
    page = app.env.docname
    if page in (GLOSSARY.with_suffix("").as_posix(), "book/bibliography", "book/manual/api"):
        return
    glossary = Path(app.srcdir, GLOSSARY).read_text(encoding="utf-8")
    entries = "".join(re.findall(r"```{glossary}(.*?)```", glossary, re.DOTALL))
    for term in sorted(re.findall(r"^\w.*", entries, re.MULTILINE), key=len, reverse=True):
        word = re.compile(rf"(?<![\w-])(?<!RLM\(){re.escape(term)}s?(?![\w(-])")
        for text in doctree.findall(nodes.Text):
            if _is_prose(text) and (found := word.search(text)):
                link = addnodes.pending_xref(
                    "", nodes.inline("", found[0], classes=["term"]),
                    refdomain="std", reftype="term", reftarget=term, refdoc=page, refwarn=True,
                )  # fmt: skip
                text.parent.replace(
                    text, [nodes.Text(text[: found.start()]), link, nodes.Text(text[found.end() :])]
                )
                break


def keep_temperatures_whole(app: Any, doctree: nodes.document) -> None:
    for text in list(doctree.findall(nodes.Text)):
        if _is_prose(text) and "T = " in text:
            text.parent.replace(text, nodes.Text(text.replace("T = ", "T\N{NBSP}=\N{NBSP}")))


def _is_prose(text: nodes.Node) -> bool:
    node = text.parent
    while isinstance(node, nodes.emphasis):
        node = node.parent
    return isinstance(node, nodes.paragraph) and not isinstance(node.parent, nodes.entry)


def aim_citations(app: Any, doctree: nodes.document, page: str) -> None:
    """A chapter cites by a plain link, which Jupyter can show. Its author and year begin the entry's key."""
    for link in doctree.findall(nodes.reference):
        words = unicodedata.normalize("NFKD", link.astext()).encode("ascii", "ignore").decode().lower()
        cited = re.match(r"([a-z]+).*(\d{4})", words)
        if cited and link.get("refuri", "").endswith("bibliography.html"):
            for entry in app.env.get_domain("cite").citations:
                if entry.key.startswith(cited[1] + cited[2]):
                    link["refuri"] += f"#{entry.citation_id}"
                    break


def wrap_notebooks(app: Any, error: Exception | None) -> None:
    """A page opened from a file cannot download or fetch its notebook, but can run a script."""
    for notebook in Path(app.outdir, "_sources").glob("notebooks/*.ipynb"):
        arguments = json.dumps([notebook.name, notebook.read_text(encoding="utf-8")])
        notebook.with_suffix(".ipynb.js").write_text(f"saveAs(...{arguments});")


def mend_buttons(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    """Colab opens only notebooks. A notebook that is downloaded needs the wheel, if the book has one."""
    groups, is_notebook = context.get("header_buttons", []), context.get("page_source_suffix") == ".ipynb"
    for group in list(groups):
        if group.get("label") == "launch-buttons" and not is_notebook:
            groups.remove(group)
        for wheel in Path(app.srcdir, "book", "_static").glob("*.whl") if is_notebook else ():
            if group.get("label") == "download-buttons":
                look = {
                    "text": ".whl",
                    "icon": "fas fa-box",
                    "tooltip": "The package that the notebook needs",
                }
                url = context["pathto"](f"_static/{wheel.name}", 1)
                group["buttons"].insert(
                    1, {"type": "link", "url": url, "label": "download-wheel-button"} | look
                )


def _is_widget(thing: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, traitlets.HasTraits)


def skip_described_member(app: Any, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """An explorer's traits and a named tuple's fields are described with their class."""
    is_field = (getattr(member, "__doc__", None) or "").startswith("Alias for field number")
    return is_field or isinstance(member, traitlets.TraitType) or None


def explorer_signature(app: Any, what: str, name: str, thing: Any, *_: Any) -> tuple[str, None] | None:
    """traitlets' `__new__` hides it."""
    if not _is_widget(thing):
        return None
    parameters = list(inspect.signature(thing.__init__).parameters.values())[1:]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters])), None


def explorer_traits(app: Any, what: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    if _is_widget(thing) and issubclass(thing, Explorer):
        traits = {key: trait for key, trait in vars(thing).items() if isinstance(trait, traitlets.TraitType)}
        listed = [
            f"``{key}`` ({trait.help})" if trait.help else f"``{key}``"
            for key, trait in traits.items()
            if key[0] != "_"
        ]
        lines += ["", f"Its traits, each also a keyword argument: {', '.join(listed)}.", ""]
