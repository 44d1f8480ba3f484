"""The documentation site: ``sphinx-build -W -c docs/site . build/site``.

The project's root is the source, so that a link means the same here as in the repository.
"""

import inspect
import runpy
import shutil
from pathlib import Path
from pkgutil import resolve_name

import covary

HERE = Path(__file__).parent
API = runpy.run_path(HERE / "api.py")
CONTENTS = {
    "Start": "install lessons /examples/penguins migrating /CHANGELOG",
    "Tables": "tables table-models outliers regression time-series wide-tables scaling",
    "Distributions": "gaussian mixtures gradients",
    "Filters": "statespace tracking",
    "Tools": "commands files pictures explorer",
    "Reference": "reference model-file performance numerics architecture",
    "Docstrings": " ".join(f"site/api/{i}" for i in range(len(API["PAGES"]))),
}
RETURNED = (".Model", ".Posterior", ".Regression")  # users do not call their constructors

project = html_title = "covary"
release = covary.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "docs/**.rst", "examples/*.ipynb"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # a test runs the notebook
add_module_names = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # most are Any; the docstrings give shapes
html_theme = "furo"
html_static_path = html_css_files = ["frames.css"]
html_show_copyright = html_copy_source = False


def setup(app):
    write_docstring_pages()
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)


def write_docstring_pages():
    shutil.rmtree(folder := HERE / "api", ignore_errors=True)
    folder.mkdir()
    for i, (title, paths) in enumerate(API["PAGES"].items()):
        page = "\n\n".join([f"{title}\n{'=' * len(title)}", *map(directive, paths)])
        (folder / f"{i}.rst").write_text(page, "utf-8")


def directive(path):
    kind = "class" if inspect.isclass(resolve_name(path)) else "function"
    members = ", ".join(API["members"](path))
    signature = "()" * path.endswith(RETURNED)
    return f".. auto{kind}:: {path}{signature}" + f"\n   :members: {members}" * bool(members)


def add_contents(app, name, source):
    """The README gains the sidebar. A page that is not in it fails the build."""
    for caption, pages in CONTENTS.items() if name == root_doc else ():
        entries = "\n".join(page if page[0] == "/" else f"docs/{page}" for page in pages.split())
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def add_index(app, error):
    if not error:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")
