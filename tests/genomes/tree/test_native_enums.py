"""The enumerations that Python imports from the native tree and regression modules."""

import ast
import importlib
from pathlib import Path

import pytest

from islands.genomes.tree.settings import OPERATORS, TreeSettings


@pytest.mark.parametrize(
    "name", ["tree.nodes", "tree.operators", "tree.ant", "tree.numeric", "regression.limits"]
)
def test_stub_lists_members_of_each_enum(name):
    module = importlib.import_module(f"islands._native.{name}")
    stub = Path(module.__file__).with_name(name.partition(".")[2] + ".pyi")
    declared = {
        node.name: [member.targets[0].id for member in node.body]
        for node in ast.parse(stub.read_text()).body
        if isinstance(node, ast.ClassDef) and list(map(ast.unparse, node.bases)) == ["IntEnum"]
    }
    assert declared
    assert declared == {enum: list(getattr(module, enum).__members__) for enum in declared}


def test_each_operator_has_weight_setting_in_stored_order():
    """Archives store operators by position, and the settings were declared in the same order."""
    keys = [key for key in TreeSettings.__struct_fields__ if key in OPERATORS]
    assert keys == list(OPERATORS)
