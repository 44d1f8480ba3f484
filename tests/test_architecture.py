"""Rules of the layout that import-linter's layers do not hold."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src"


def module_name(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def trees():
    return {module_name(path): ast.parse(path.read_bytes()) for path in SOURCE.rglob("*.py")}


def imported(tree, modules):
    """Every module that a file imports, in functions and for type checking too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in modules else node.module


def refuse_circles(trees):
    TopologicalSorter({name: set(imported(tree, trees)) for name, tree in trees.items()}).prepare()


def test_no_imports_form_a_circle(trees):
    refuse_circles(trees)


def test_a_deferred_or_type_only_import_closes_a_circle():
    files = {"p.a": "def f():\n    from p import b", "p.b": "if TYPE_CHECKING:\n    import p.a"}
    with pytest.raises(CycleError):
        refuse_circles({name: ast.parse(text) for name, text in files.items()})


def test_no_two_classes_share_a_name(trees):
    nodes = (node for tree in trees.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
