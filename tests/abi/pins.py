"""The facts that built programs rely on, one a line.

After adding to the interface, pin what is new:

    PYTHONPATH=tests build/venv/bin/python -m abi.pins

That adds to pinned.txt, which is for C and the wire, and to the pinned_*.txt beside it. With
build/frameworks/bin/python it also pins gpud.torch and gpud.tensorflow. It never changes or removes
a line, and nor may anybody.
"""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from abi import commands, facts
from elftools.elf.elffile import ELFFile
from support.programs import BUILD, ROOT, program_environment

PINNED = Path(__file__).with_name("pinned.txt")
INCLUDES = [ROOT / "client/include", ROOT / "kernels/include"]
FIRST_PRIVATE_FIELD = 100  # From here on, an Envelope's are between the daemon and its workers.


def output_of(*command, source=None):
    return subprocess.check_output(command, input=source, env=program_environment(), text=True)


def exported_symbols():
    library = BUILD / "lib/libgpud-client.so"
    yield "soname " + re.search(r"SONAME +(\S+)", output_of("objdump", "-p", library))[1]
    for symbol in re.findall(r" [B-Z] (\S+)", output_of("nm", "-D", "--defined-only", library)):
        yield f"symbol {symbol}"


def value_of(entry, attribute):
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return found and (found.value.decode() if isinstance(found.value, bytes) else found.value)


def type_of(entry):
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    parts = list(kind.iter_children())
    match kind.tag.removeprefix("DW_TAG_"):
        case "pointer_type":
            return f"{type_of(kind)}*"
        case "const_type":
            return f"{type_of(kind)} const"
        case "array_type":
            return f"{type_of(kind)}[{value_of(parts[0], 'upper_bound') + 1}]"
        case "subroutine_type":
            types = [type_of(x) if "formal" in x.tag else "..." for x in parts]
            return f"{type_of(kind)}({', '.join(types)})"
        case "union_type":
            return f"union({', '.join(f'{type_of(x)} ' + value_of(x, 'name') for x in parts)})"
    return value_of(kind, "name")


def describe(entry):
    name = value_of(entry, "name") or ""
    members = {value_of(member, "name"): member for member in entry.iter_children()}
    if entry.tag == "DW_TAG_enumeration_type":
        for name, member in members.items():
            yield f"enum {name} = {value_of(member, 'const_value')}"
    elif entry.tag == "DW_TAG_typedef" and name.startswith("type_of_"):
        yield f"function {name.removeprefix('type_of_')}: {type_of(entry)}"
    elif entry.tag == "DW_TAG_typedef" and name.startswith("gpud_") and type_of(entry) != name:
        yield f"typedef {name}: {type_of(entry)}"
    elif entry.tag == "DW_TAG_structure_type" and name.startswith("gpud_") and members:
        if "size" not in members:  # Those that have one may grow.
            yield f"struct {name} has {value_of(entry, 'byte_size')} bytes"
        for field, member in members.items():
            offset = value_of(member, "data_member_location")
            yield f"struct {name}.{field} at {offset}: {type_of(member)}"


def declarations(includes=INCLUDES, compiler="gcc"):
    """What the compiler makes of the headers, from its debugging information."""
    source = "#include <gpud/gpud.h>\n#include <gpud/pack.h>\n"
    command = [compiler, *(f"-I{folder}" for folder in includes), "-xc", "-"]
    macros = output_of(*command, "-E", "-dM", source=source)
    for name, value in re.findall(r"^#define (GPUD_(?!API)\S+) (.+)", macros, re.M):
        yield f"macro {name} = {value}"

    code = output_of(*command, "-E", source=source)
    for name in set(re.findall(r'visibility\("default"\)[^;]*?\b(gpud_\w+)\(', code)):
        source += f"typedef __typeof__({name}) type_of_{name};\n"
    with tempfile.TemporaryDirectory() as folder:
        probe = Path(folder, "probe.so")
        flags = ["-g", "-fno-eliminate-unused-debug-types", "-shared", "-nostdlib"]
        output_of(*command, *flags, "-o", probe, source=source)
        with probe.open("rb") as file:
            (unit,) = ELFFile(file).get_dwarf_info().iter_CUs()
            for entry in unit.get_top_DIE().iter_children():
                yield from describe(entry)


def wire_fields():
    text = re.sub(r"//.*", "", (ROOT / "proto/gpud.proto").read_text())
    for message, body in re.findall(
        r"^message (\w+) \{(.*?)^\}", text.replace("{}", "{\n}"), re.M | re.S
    ):
        for kind, name, number in re.findall(r"^ *([\w ]*?) ?(\w+) = (\d+)", body, re.M):
            if message != "Envelope" or int(number) < FIRST_PRIVATE_FIELD:
                yield f"wire {message}.{name} = {number}: {kind or 'enum value'}"


def current():
    return {*exported_symbols(), *declarations(), *wire_fields()}


def pinned():
    return set(PINNED.read_text().splitlines())


def pin_everything():
    # No pack or daemon may add operators.
    os.environ.update(GPUD_ON="local", GPUD_PACK_PATH="")
    sys.path.insert(0, str(BUILD / "python"))
    from abi import operators, python_names

    PINNED.touch()
    PINNED.write_text("".join(f"{fact}\n" for fact in sorted(pinned() | current())))
    facts.pin("commands", commands.command_facts())
    facts.pin("operators", operators.operator_facts())
    facts.pin("python", python_names.package_facts())
    # Our folders of tests have these names too, but no origin.
    specs = map(importlib.util.find_spec, ("tensorflow", "torch"))
    if all(spec and spec.origin for spec in specs):
        facts.pin("frameworks", python_names.framework_facts())
    else:
        print("gpud.torch and gpud.tensorflow are left as they were, for want of the frameworks")


if __name__ == "__main__":
    pin_everything()
