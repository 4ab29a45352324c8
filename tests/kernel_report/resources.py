"""What ptxas makes of the PTX that was built: registers, spills and occupancy."""

import hashlib
import itertools
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from support.programs import BUILD, FATBINS

ARCHITECTURES = (80, 90)
SHARED_BYTES = {80: 164 << 10, 90: 228 << 10}  # Of a multiprocessor.
H100_MULTIPROCESSORS = 132
MOST_THREADS = 2048


@dataclass
class Resources:
    architecture: int
    registers: int
    shared_bytes: int
    local_bytes: int  # The stack frame, and spill stores and loads.

    def resident_threads(self, block_threads, dynamic_shared):
        """How many a multiprocessor holds at once, by the rules of cuda_occupancy.h."""
        warps = -(-block_threads // 32)
        by_registers = 4 * (16384 // round_up(32 * self.registers, 256)) // warps
        shared_bytes = round_up(self.shared_bytes + dynamic_shared + 1024, 128)
        by_shared = SHARED_BYTES[self.architecture] // shared_bytes
        return block_threads * min(32, MOST_THREADS // 32 // warps, by_registers, by_shared)


def round_up(value, unit):
    return -(-value // unit) * unit


def ptx_in(path):
    """The text in a fatbin, which is not compressed."""
    fatbin = path.read_bytes()
    version = fatbin.index(b"\n.version ")
    return fatbin[fatbin.rindex(b"\0", 0, version) + 1 : fatbin.index(b"\0", version)].decode()


def built_ptx():
    """By kernel, the text of the module that it is in. Each .cu file makes one module."""
    modules = map(ptx_in, FATBINS)
    return {kernel: ptx for ptx in modules for kernel in re.findall(r"\.entry (\w+)", ptx)}


def find_ptxas():
    """The one beside the build's nvcc, if there is one."""
    nvcc = re.search(r"^GPUD_NVCC:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]
    folders = [Path(nvcc).resolve().parent, os.environ["PATH"], "/usr/local/cuda/bin"]
    if found := shutil.which("ptxas", path=os.pathsep.join(map(str, folders))):
        return found
    raise SystemExit(f"there is no ptxas beside {nvcc} or on PATH")


def assemble(ptx, architecture):
    """Each kernel's Resources. The log is kept in the build, since ptxas is slow."""
    ptxas = find_ptxas()
    digest = hashlib.sha256((ptxas + ptx).encode()).hexdigest()[:16]
    log = BUILD / f"kernel-report/{digest}.sm_{architecture}.log"
    if not log.exists():
        log.parent.mkdir(exist_ok=True)
        source = log.with_suffix(".ptx")
        source.write_text(ptx)
        command = [ptxas, "-v", "--fmad=false", f"-arch=sm_{architecture}", "-o", os.devnull]
        result = subprocess.run([*command, source], capture_output=True, text=True, check=False)
        source.unlink()
        if result.returncode:
            raise SystemExit(f"ptxas failed:\n{result.stderr}")
        log.write_text(result.stderr)

    def total(pattern, text):
        return sum(map(int, re.findall(rf"(\d+) {pattern}", text)))

    return {
        text.partition("'")[0]: Resources(
            architecture,
            total("registers", text),
            total("bytes smem", text),
            total("bytes (?:stack frame|spill stores|spill loads)", text),
        )
        for text in log.read_text().split("Compiling entry function '")[1:]
    }


def built_resources():
    """By architecture, and then by kernel."""
    jobs = list(itertools.product(map(ptx_in, FATBINS), ARCHITECTURES))
    tables = {architecture: {} for architecture in ARCHITECTURES}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for (_, architecture), kernels in zip(
            jobs, pool.map(lambda job: assemble(*job), jobs), strict=True
        ):
            tables[architecture] |= kernels
    return tables
