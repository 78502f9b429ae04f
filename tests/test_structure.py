import ast
import collections
import re

import pytest

from experiments import reference_pages
from tests.helpers import ROOT, run_python

LAYERS = """errors limits units ranges machine atomic signatures types options physics models io calibration inference
    outputs data evaluation design training cli viewer main __main__"""
ORDER = LAYERS.split()
PACKAGE = ROOT / "sci_jax"
TREES = {file.relative_to(PACKAGE): ast.parse(file.read_bytes()) for file in PACKAGE.rglob("*.py")}


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_each_part_imports_only_those_before_it():
    checked = 0
    for file, tree in TREES.items():
        if (part := file.parts[0].removesuffix(".py")) != "__init__":
            used = {name.split(".")[1] for name in imported_names(tree) if name.startswith("sci_jax.")}
            assert used <= {"__version__", *ORDER[: ORDER.index(part) + 1]}, file
            checked += len(file.parts) > 2
    assert checked > 10  # of the files in subfolders


def test_every_flag_that_a_message_names_exists():
    known = (PACKAGE / "main.py").read_text() + reference_pages.options_page() + "--help --version --gpus-per-task"
    texts = [node.value for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    named = set(re.findall(r"--[a-z][a-z-]+", " ".join(map(str, texts))))
    assert len(named) > 30 and named <= set(re.findall(r"--[a-z][a-z-]+", known))


def test_no_line_packs_several_assignments():
    packed = []
    for file, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign) and all(
                isinstance(side, ast.Tuple) for side in (*node.targets, node.value)
            ):
                packed.append(f"{file}:{node.lineno}")
    assert not packed


def test_a_class_or_an_alias_is_defined_once():
    names = collections.Counter()
    for tree in TREES.values():
        names.update(node.name for node in tree.body if isinstance(node, ast.ClassDef))
        names.update(ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign))
    assert [name for name, count in names.items() if count > 1 and re.match("[A-Z][a-z]", name)] == []


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import sci_jax.cli; sci_jax.cli.build_parser()", {"jax", "numpy"}),
        ("import sci_jax.cli.commands.reconstruct", {"orbax", "optax", "tensorflow_datasets", "matplotlib", "cv2"}),
    ],
)
def test_start_up_leaves_heavy_libraries_alone(code, heavy):
    loaded = set(run_python("-c", f"{code}; import sys; print(*sys.modules)").split())
    assert "sci_jax.cli" in loaded and not loaded & heavy


@pytest.mark.parametrize("page", reference_pages.PAGES, ids=lambda page: page.name)
def test_a_reference_page_is_what_the_code_gives(page):
    assert page.read_text(encoding="utf-8") == reference_pages.PAGES[page](), (
        "run python -m experiments.reference_pages"
    )


@pytest.mark.slow
def test_every_public_module_resolves_after_one_import():
    # Each in a copy of the fresh process, so that no earlier name has imported it.
    script = """
import os, sys, sci_jax
import jax, flax.linen
for name in sys.argv[1:]:
    if os.fork() == 0:
        eval(name)
        os._exit(0)
    assert os.wait()[1] == 0, name
"""
    run_python("-c", script, *reference_pages.PUBLIC)
