"""Runs the conformance cases through a gpudctl executable.

A case is a folder OP/CASE that holds case.json and the .npy files that it names:

  op       the operator
  inputs   input files, in the operator's order
  attrs    attribute values, as typed on a command line
  outputs  expected output files, in the operator's order
  check    {"kind": "exact"}                        equal values
           {"kind": "close", "rtol": R, "atol": A}  |got - want| <= A + R |want|
           {"kind": "rel_l2", "max": M}             ||got - want|| <= M ||want||
  refused  true, in place of outputs and check: gpudctl must exit with status 2 and say why
  oracle   where the expected result came from

Dtype and shape must always match. NaN matches only NaN, an infinity only itself, and -0 matches +0.
Refusals count only for an operator that passes one of its other cases, so refusing everything earns
nothing.

gpudctl inherits the environment, where GPUD_SOCKET names the daemon's socket.
Exit status: 0 if every case passed, 1 if any failed, 2 for a usage error.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CASES = Path(__file__).resolve().with_name("cases")
TIMEOUT_SECONDS = 60
STATUS_REFUSED = 2


class CaseError(Exception):
    """The reason that a case did not pass."""


def load(path: Path) -> Array:
    try:
        array: Array = np.load(path)
    except (OSError, EOFError, ValueError) as error:
        raise CaseError(f"cannot read {path} as a .npy file: {error}") from error
    if not array.flags.c_contiguous:
        raise CaseError(f"{path} is in Fortran order")
    return array


def widen(array: Array) -> Array:
    """In double precision, so that a difference neither wraps nor rounds."""
    return array.astype(np.promote_types(array.dtype, np.float64))


def numbers(array: Array) -> Array:
    """NumPy loads bfloat16 as two raw bytes, which are the upper half of a float32."""
    if array.dtype != "V2":
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def check_elements(got: Array, want: Array, rtol: float, atol: float) -> None:
    is_right = (got == want) | (np.isnan(got) & np.isnan(want))
    if rtol or atol:
        with np.errstate(invalid="ignore", over="ignore"):
            is_close = abs(widen(got) - widen(want)) <= atol + rtol * abs(widen(want))
        is_right |= is_close & np.isfinite(want)
    if not is_right.all():
        wrong = np.argwhere(~is_right).tolist()
        first = tuple(wrong[0])
        raise CaseError(
            f"{len(wrong)} of {want.size} values differ; at {wrong[0]} got {got[first]}, "
            f"want {want[first]} (rtol {rtol:g}, atol {atol:g})"
        )


def check_rel_l2(got: Array, want: Array, limit: float) -> None:
    error, size = np.linalg.norm(widen(got) - widen(want)), np.linalg.norm(widen(want))
    if not error <= limit * size:  # Written this way so that NaN fails.
        relative = error / size if size else math.inf
        raise CaseError(f"relative L2 error {relative:.3g}, limit {limit:g}")


def compare(got: Array, want: Array, check: dict[str, Any]) -> None:
    if got.dtype != want.dtype:
        raise CaseError(f"dtype {got.dtype}, want {want.dtype}")
    if got.shape != want.shape:
        raise CaseError(f"shape {list(got.shape)}, want {list(want.shape)}")
    got, want = numbers(got), numbers(want)
    if check["kind"] == "exact":
        check_elements(got, want, 0, 0)
    elif check["kind"] == "close":
        check_elements(got, want, check["rtol"], check["atol"])
    elif check["kind"] == "rel_l2":
        check_rel_l2(got, want, check["max"])
    else:
        raise CaseError(f"unknown check {check['kind']!r}")


def describe_exit(status: int, stderr: str) -> str:
    text = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
    return f"{text} ({stderr.splitlines()[-1][:200]})" if stderr else text


@dataclass
class Runner:
    gpudctl: Path
    place: str
    environment: Mapping[str, str] | None = None

    def invoke(self, folder: Path, case: dict[str, Any], outputs: list[Path]) -> tuple[int, str]:
        """Returns gpudctl's exit status and its stderr."""
        command: list[str | Path] = [self.gpudctl, "run", case["op"]]
        command += [folder / name for name in case["inputs"]]
        for name, value in case["attrs"].items():
            command += ["-a", f"{name}={value}"]
        for path in outputs:
            command += ["-o", path]
        try:
            result = subprocess.run(
                [*command, "--on", self.place],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise CaseError(f"no result after {TIMEOUT_SECONDS} s") from error
        except OSError as error:
            raise CaseError(f"cannot run gpudctl: {error.strerror}") from error
        return result.returncode, result.stderr.decode(errors="replace").strip()

    def run_case(self, folder: Path, case: dict[str, Any], output_count: int) -> None:
        """Raises CaseError unless gpudctl handles the case as expected."""
        with tempfile.TemporaryDirectory(prefix="gpud-conformance-") as scratch:
            outputs = [Path(scratch, f"out{i + 1}.npy") for i in range(output_count)]
            status, stderr = self.invoke(folder, case, outputs)
            if case.get("refused"):
                if status != STATUS_REFUSED:
                    raise CaseError(f"{describe_exit(status, stderr)}, want a refusal (status 2)")
                if not stderr:
                    raise CaseError("refused without a message on stderr")
                return
            if status != 0:
                raise CaseError(describe_exit(status, stderr))
            for path, name in zip(outputs, case["outputs"], strict=True):
                try:
                    compare(load(path), load(folder / name), case["check"])
                except CaseError as error:
                    raise CaseError(f"{name}: {error}") from error

    def run_operator(self, folders: list[Path]) -> list[str]:
        """Runs one operator's cases, and returns a line for each that fails."""
        cases = [(folder, json.loads((folder / "case.json").read_text())) for folder in folders]
        cases.sort(key=lambda item: item[1].get("refused", False))
        # A refusal case asks for as many outputs as one that passed, so that is not its fault.
        output_count = 0
        failures = []
        for folder, case in cases:
            try:
                if not case.get("refused"):
                    self.run_case(folder, case, len(case["outputs"]))
                    output_count = len(case["outputs"])
                elif output_count:
                    self.run_case(folder, case, output_count)
                else:
                    raise CaseError("refusal not counted: no other case of this operator passed")
            except CaseError as error:
                failures.append(f"FAIL {folder.parent.name}/{folder.name}: {error}")
        return failures


def find_cases(top: Path) -> dict[str, list[Path]]:
    """The cases' folders, by operator."""
    cases: dict[str, list[Path]] = {}
    for path in sorted(top.absolute().glob("*/*/case.json")):
        cases.setdefault(path.parents[1].name, []).append(path.parent)
    return cases


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--cases", metavar="DIR", type=Path, default=CASES, help="default: beside this script")
    add("--only", metavar="OP[,OP]", help="run only these operators")
    add("--on", choices=("local", "daemon", "gpu"), default="local", help="default: local")
    add("gpudctl", metavar="PATH/TO/gpudctl", type=Path)
    options = parser.parse_args()

    if not (options.gpudctl.is_file() and os.access(options.gpudctl, os.X_OK)):
        parser.error(f"{options.gpudctl} is not an executable file")
    cases = find_cases(options.cases)
    if not cases:
        parser.error(f"no cases under {options.cases}")
    ops = sorted(cases if options.only is None else set(options.only.split(",")))
    if unknown := [op for op in ops if op not in cases]:
        parser.error(f"no cases for operator {unknown[0]!r}")

    runner, failed = Runner(options.gpudctl.absolute(), options.on), 0
    for op in ops:
        for line in runner.run_operator(cases[op]):
            print(line, flush=True)
            failed += 1
    print(f"{sum(len(cases[op]) for op in ops) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
