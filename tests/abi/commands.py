"""The programs' commands and flags, and the environment variables, as facts."""

import re

from support.programs import GPUD, ROOT, gpudctl, run_program

SOURCE_FOLDERS = ("base", "client", "daemon", "discovery", "kernels", "proto")


def daemon_facts():
    text = run_program(GPUD, "--help").stdout
    for flag, value, variable in re.findall(r"^  (--[\w-]+)( \S+)?, (GPUD_\w+)", text, re.M):
        yield f"gpud {flag}: {'takes a value' if value else 'switch'}, like {variable}"
    usage = text.partition("\n\n")[0]
    yield from (f"gpud {word}" for word in re.findall(r"(?<=gpud )[a-z]+|--\w+", usage))


def gpudctl_facts():
    for command in re.findall(r"^  ([a-z]+)  ", gpudctl("--help").stdout, re.M):
        yield f"gpudctl {command}"
        text = gpudctl(command, "--help").stdout
        for letter, flag, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)( \S)?", text, re.M):
            yield f"gpudctl {command} {flag}: {'takes a value' if value else 'switch'}"
            if letter:
                yield f"gpudctl {command} {letter}: {flag}"


def variable_facts():
    """Those that the C code names, apart from the ones for tests and for its own children."""
    for folder in SOURCE_FOLDERS:
        for path in (ROOT / folder).rglob("*.[ch]"):
            names = re.findall(r'"(GPUD_(?!TEST_|INTERNAL_)[A-Z_]+)"', path.read_text())
            yield from (f"variable {name}" for name in names)


def command_facts():
    return {*daemon_facts(), *gpudctl_facts(), *variable_facts()}
