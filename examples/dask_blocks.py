"""Smooths a volume block by block under Dask, so that it need not fit in memory.

    python examples/dask_blocks.py [INPUT.npy OUTPUT.npy] [--sigma 2] [--block 128]

Without files it smooths a volume of noise. It needs `pip install "dask[array]"`. Each block is one
request, which goes to the daemon's GPU if that is quicker. On the CPU, Dask's threads run at once,
because gpud releases the GIL.
"""

import argparse
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
from gpud import ndimage


def smooth(volume: da.Array, sigma: float) -> da.Array:
    """What gaussian_filter would give for the whole volume, as float32."""
    radius = int(4 * sigma + 0.5)

    def smooth_block(block: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(block, sigma, radius=radius, output=np.float32)

    # Each block borrows `radius` voxels from its neighbours. At the volume's faces it gets none, so
    # that the filter's own mode applies there. An axis that is one block has no neighbours.
    depth = {axis: radius if count > 1 else 0 for axis, count in enumerate(volume.numblocks)}
    return volume.map_overlap(smooth_block, depth, boundary="none", meta=np.empty(0, np.float32))


def smooth_file(source: Path, target: Path, sigma: float, block: int) -> None:
    scan = np.load(source, mmap_mode="r")
    result = np.lib.format.open_memmap(target, "w+", np.float32, scan.shape)
    # Without name=False, Dask would read the whole file to hash it.
    volume = da.from_array(scan, chunks=block, name=False)
    start = time.perf_counter()
    smooth(volume, sigma).store(result, lock=False)
    result.flush()
    seconds = time.perf_counter() - start
    print(f"smoothed {scan.shape} in {volume.npartitions} blocks in {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, help="the input and the output, as .npy")
    parser.add_argument("--sigma", type=float, default=2, help="in voxels")
    parser.add_argument("--block", type=int, default=128, help="a block's side, in voxels")
    arguments = parser.parse_args()
    if len(arguments.files) not in (0, 2) or len({f.resolve() for f in arguments.files}) == 1:
        parser.error("give an input and a different output, or neither")
    if not 0 <= arguments.sigma < np.inf or arguments.block < 1:
        parser.error("--sigma must be finite and at least 0, and --block at least 1")
    with tempfile.TemporaryDirectory() as folder:
        source, target = arguments.files or (Path(folder, "noise.npy"), Path(folder, "smooth.npy"))
        if not arguments.files:
            np.save(source, np.random.default_rng(0).random((256, 256, 256), np.float32))
        try:
            smooth_file(source, target, arguments.sigma, arguments.block)
        except (OSError, ValueError) as error:
            parser.exit(1, f"dask_blocks: {error}\n")


if __name__ == "__main__":
    main()
