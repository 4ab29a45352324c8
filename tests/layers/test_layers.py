"""Dependencies point one way: between the product's folders, and between the client's files."""

import graphlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.programs import BUILD, ROOT

# Each layer is a folder, less the layers inside it. It may use those listed, and all that they may.
LAYERS = {
    "kernels/include": [],
    "base": ["kernels/include"],
    "kernels/common": ["base"],
    "kernels/ops": ["kernels/common"],
    "kernels": ["kernels/ops"],  # The lists of operators and of fatbins.
    "kernels/runtime": ["kernels"],
    "kernels/examples": ["kernels/runtime"],
    "proto": ["kernels/runtime"],
    "discovery": ["kernels/runtime"],
    "client/include": ["kernels/include"],
    "daemon/common": ["proto", "discovery", "client/include"],
    "daemon/cuda": ["daemon/common"],
    "daemon/worker": ["daemon/cuda"],
    "daemon/fleet": ["daemon/common"],
    "daemon/scheduler": ["daemon/fleet"],
    "daemon/server": ["daemon/scheduler", "daemon/worker"],
    "client/lib": ["proto", "client/include"],
    "client/lib/memory": ["client/lib"],
    "client/lib/connection": ["client/lib/memory"],
    "client/lib/request": ["client/lib/connection"],
    "client/cli": ["client/include", "discovery", "kernels/examples"],
    "client/tensorflow": ["client/include"],
    "client/python": ["client/include", "base"],
    "client/python/stubs": ["kernels/runtime"],  # A program that the build runs.
}
LIBRARY = "client/lib/"
SUFFIXES = (".c", ".h", ".cu", ".cuh", ".def")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.M)


def read_sources():
    """The text of each of the product's files, by its path."""
    tops = {layer.split("/")[0] for layer in LAYERS}
    paths = [path for top in tops for path in (ROOT / top).rglob("*") if path.suffix in SUFFIXES]
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


def includes(sources):
    """Pairs of a file and a file of the project that it includes."""
    for path, text in sources.items():
        folders = os.path.dirname(path), "", "kernels/include", "client/include"
        for name in INCLUDE.findall(text):
            candidates = [os.path.normpath(os.path.join(folder, name)) for folder in folders]
            found = [x for x in candidates if x in sources or (ROOT / x).is_file()]
            if name.endswith(".pb-c.h"):  # These are generated.
                found = [f"proto/{name}"]
            yield from ((path, x) for x in found[:1])


def references(objects):
    """Pairs of a file and another whose symbol it uses, given each file's object file."""
    definers, uses = {}, []
    for path, object_file in objects.items():
        table = subprocess.check_output(["nm", "--extern-only", "-P", object_file], text=True)
        for name, kind, *_ in map(str.split, table.splitlines()):
            if kind == "U":
                uses.append((path, name))
            else:
                definers[name] = path
    return [(path, definers[name]) for path, name in uses if name in definers]


def library_objects():
    objects = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if found := re.search(r" -o (\S*/gpud-client\.dir/\S+)", entry["command"]):
            objects[os.path.relpath(entry["file"], ROOT)] = Path(entry["directory"], found[1])
    return objects


def layer_of(path):
    return max((x for x in LAYERS if path.startswith(f"{x}/")), key=len, default=None)


def usable_from(layer):
    return {layer}.union(*map(usable_from, LAYERS[layer]))


def violations(dependencies):
    return sorted(
        f"{user} may not use {used}"
        for user, used in set(dependencies)
        if not layer_of(user) or layer_of(used) not in usable_from(layer_of(user))
    )


def library_cycle(dependencies):
    """A cycle among the client library's modules, or []. A .c file and its .h are one module."""
    modules = graphlib.TopologicalSorter()
    for pair in dependencies:
        user, used = (os.path.splitext(path)[0] for path in pair)
        if user != used and user.startswith(LIBRARY) and used.startswith(LIBRARY):
            modules.add(used, user)
    try:
        modules.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_every_file_is_in_a_layer():
    sources = read_sources()
    assert sources and [path for path in sources if not layer_of(path)] == []


def test_includes_follow_the_layers():
    assert violations(includes(read_sources())) == []


def test_the_client_library_has_no_cycle():
    """Symbols count too, since the public header lets any file call any public function."""
    calls = references(library_objects())
    assert calls and violations(calls) == []
    assert library_cycle([*includes(read_sources()), *calls]) == []


@pytest.mark.parametrize(
    ("user", "line", "used"),
    [
        ("base/a.c", '#include "proto/b.h"', "proto/b.h"),
        ("base/a.c", '#include "gpud.pb-c.h"', "proto/gpud.pb-c.h"),
        ("kernels/ops/x/a.cu", '# include "../../runtime/b.h"', "kernels/runtime/b.h"),
        ("kernels/runtime/a.h", "#include <gpud/gpud.h>", "client/include/gpud/gpud.h"),
        ("client/cli/a.c", '#include "daemon/common/b.h"', "daemon/common/b.h"),
        ("daemon/server/a.c", '#include "client/lib/b.h"', "client/lib/b.h"),
        ("client/lib/memory/a.c", '#include "client/lib/request/b.h"', "client/lib/request/b.h"),
    ],
)
def test_an_include_against_the_layers_is_noticed(user, line, used):
    assert violations(includes({user: line, used: ""})) == [f"{user} may not use {used}"]


def test_a_cycle_of_includes_is_noticed():
    sources = {
        "client/lib/a.c": '#include "a.h"\n#include "client/lib/b.h"',
        "client/lib/a.h": "",
        "client/lib/b.h": "",
    }
    assert library_cycle(includes(sources)) == []
    sources["client/lib/b.c"] = '#include "client/lib/a.h"'
    assert set(library_cycle(includes(sources))) == {"client/lib/a", "client/lib/b"}


def test_a_cycle_of_calls_is_noticed(tmp_path):
    objects = {}
    for name, other in ("ab", "ba"):
        source = tmp_path / f"{name}.c"
        source.write_text(f"int {other}(void);\nint {name}(void) {{ return {other}(); }}\n")
        subprocess.run(["cc", "-c", source], cwd=tmp_path, check=True)
        objects[f"client/lib/{name}.c"] = source.with_suffix(".o")
    assert set(library_cycle(references(objects))) == {"client/lib/a", "client/lib/b"}
