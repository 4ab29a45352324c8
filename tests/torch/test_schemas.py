"""The names and arguments that exported programs hold, which a later release must keep.

An operator may gain optional inputs after its last, and attributes. To pin what is new, put
str(torch.ops.gpud.NAME.default._schema) in schemas.txt.
"""

from pathlib import Path

import gpud.torch
import pytest
import torch
from gpud._torch.adjoints import ADJOINTS

PINNED = Path(__file__).with_name("schemas.txt").read_text().splitlines()


def name_of(line):
    return line.removeprefix("gpud::").partition("(")[0]


def schema_of(name):
    return getattr(torch.ops.gpud, name).default._schema


@pytest.mark.parametrize("line", PINNED, ids=name_of)
def test_a_pinned_call_keeps_its_meaning(line):
    old, new = torch._C.parse_schema(line), schema_of(name_of(line))
    assert [x.type for x in new.returns] == [x.type for x in old.returns]
    added = {x.name: x for x in new.arguments}
    for position, argument in enumerate(old.arguments):
        kept = added.pop(argument.name)
        assert (kept.type, kept.kwarg_only) == (argument.type, argument.kwarg_only)
        assert argument.kwarg_only or new.arguments[position].name == argument.name
    assert all(x.has_default_value() for x in added.values())


def test_every_operator_is_pinned():
    names = [*gpud.ops(), *(f"{op}__adjoint" for op in ADJOINTS)]
    assert set(names) <= set(map(name_of, PINNED))


def test_an_export_holds_attributes_by_name():
    class Model(torch.nn.Module):
        def forward(self, x):
            return gpud.torch.zoom(x, shape=[4], order=3, on="local")

    graph = torch.export.export(Model(), (torch.ones(3),)).graph
    (node,) = (x for x in graph.nodes if x.target is torch.ops.gpud.zoom.default)
    assert len(node.args) == 1
    assert node.kwargs == {"shape": [4], "order": 3, "on": "local"}
