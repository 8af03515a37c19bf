title: Sparse posteriors
author: The bdlsparse contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_build, build, .venv, .pytest_cache, .hypothesis, .mypy_cache, .ruff_cache, runs, "notebooks/*.py"]

execute:
  # papermill executes the chapters. Only the prose pages that read the records run during the build.
  execute_notebooks: auto
  exclude_patterns: ["notebooks/*"]
  timeout: 300

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

bibtex_bibfiles: [book/references.bib]

# The one place for the repository's address, such as https://github.com/OWNER/NAME. While it is empty, a GitHub
# remote named origin is used. After setting either, run `make notebooks` and commit.
repository:
  url: ""
  branch: main

latex:
  use_jupyterbook_latex: false
html:
  use_multitoc_numbering: false
launch_buttons:
  binderhub_url: ""

sphinx:
  local_extensions: {extension: book}
  config:
    # In full, to leave out sphinx_thebe: we do not use it, and its script raises an error on every page.
    extensions: [jupyter_book, myst_nb, sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx_book_theme,
      sphinx_comments, sphinx_copybutton, sphinx_design, sphinx_external_toc, sphinx_togglebutton,
      sphinxcontrib.bibtex, sphinxcontrib.katex, extension]
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    katex_css_path: katex/katex.min.css  # the default is a CDN
    nb_ipywidgets_js: {}
    nb_mime_priority_overrides: [[html, text/html, 5]]  # an explorer's own page, not the widget that needs a kernel
    nb_code_prompt_show: Show code
    nb_code_prompt_hide: Hide code
    nb_render_markdown_format: myst
    nb_execution_raise_on_error: true
    myst_heading_anchors: 3
    autodoc_inherit_docstrings: false
    autodoc_member_order: bysource
    autodoc_typehints: none
    napoleon_use_ivar: true
    bibtex_default_style: plain
