"""Non-uniform FFTs of types 1 and 2, beside FINUFFT and ducc0."""

from functools import partial
from typing import Any

import numpy as np

from ..case import Array, Call, Case, Peer, Workloads, rel_l2
from ..source import Source


def nufft(
    s: Source, kind: int, grid: tuple[int, ...], count: int, tol: float, layout: str = "uniform"
) -> Case:
    """`layout` is uniform, radial (8 coils) or fresh. Only fresh has new points for every call."""
    real, dtype = (np.float32, np.complex64) if tol > 1e-6 else (np.float64, np.complex128)
    grid, (count,) = s.sizes(*grid), s.sizes(count)
    batch, fresh = (8,) * (layout == "radial"), layout == "fresh"
    count -= count % (2 * grid[0]) if batch else 0
    points, axes = np.empty((count, len(grid)), real), np.empty((len(grid), count), real)

    def scatter() -> None:
        points[:] = s.rng.uniform(-np.pi, np.pi, points.shape)
        if batch:  # Golden-angle spokes, each oversampled twice.
            spoke, sample = np.divmod(np.arange(count), 2 * grid[0])
            z = np.pi * (sample / grid[0] - 1) * np.exp(0.5j * np.pi * (5**0.5 - 1) * spoke)
            points[:] = np.column_stack([z.real, z.imag])
        axes[:] = points.T

    scatter()
    source = (
        s.normal(*batch, *((count,) if kind == 1 else grid), 2).astype(real).view(dtype)[..., 0]
    )

    def finufft(sigma: float, m: Any) -> Call:
        # fftw=0 is FFTW_MEASURE, which pays when a plan is reused.
        plan = m.Plan(
            kind,
            grid,
            8 if batch else 1,
            tol,
            -1,
            dtype,
            nthreads=s.threads,
            upsampfac=sigma,
            fftw=0,
        )
        plan.setpts(*axes)
        return lambda: (plan.setpts(*axes) if fresh else None, plan.execute(source))[1]

    def ducc(m: Any) -> Call:
        options = {"coord": points, "epsilon": tol, "nthreads": s.threads}
        data = {"points" if kind == 1 else "grid": source, "forward": True}
        if not fresh:
            plan = m.nufft.plan(nu2u=kind == 1, grid_shape=grid, **options)
            return partial(plan.nu2u if kind == 1 else plan.u2nu, **data)
        if kind == 1:
            return lambda: m.nufft.nu2u(**data, **options, out=np.empty(grid, dtype))
        return partial(m.nufft.u2nu, **data, **options)

    def precise(m: Any) -> Array:
        plan = m.Plan(
            kind,
            grid,
            8 if batch else 1,
            max(tol / 1000, 2e-11),
            -1,
            np.complex128,
            nthreads=s.threads,
            upsampfac=2.0,
        )
        plan.setpts(*axes.astype(np.float64))
        return plan.execute(source.astype(np.complex128)).astype(dtype)

    peers = [
        Peer("finufft reference", "finufft", lambda m: partial(precise, m), timed=False),
        Peer("ducc0", "ducc0", ducc),
        *(Peer(f"finufft {x}", "finufft", partial(finufft, x)) for x in (2.0, 1.25)),
    ]
    attrs = {
        "transform_type": f"type_{kind}",
        "fft_direction": "forward",
        "grid_shape": grid,
        "tol": tol,
    }
    # This is the operator's documented bound.
    limit = 5 * tol + (2**-17 + 2**-44 * max(grid) if real is np.float32 else 2**-50 * max(grid))
    return Case(
        "nufft",
        [source, points],
        attrs,
        rel_l2,
        limit,
        peers,
        refresh=scatter if fresh else lambda: None,
        constant=None if fresh else 1,
    )


NUFFTS = {
    "2d_radial_c64": ((256, 256), 102_400, 1e-4, "radial"),
    "2d_fresh_c64": ((256, 256), 250_000, 1e-4, "fresh"),
    "3d_c128": ((48, 48, 48), 100_000, 1e-6),
    "1d_c128": ((100_000,), 500_000, 1e-9),
}
WORKLOADS: Workloads = {
    f"nufft_{name}_type{kind}": (nufft, kind, *args)
    for name, args in NUFFTS.items()
    for kind in (1, 2)
}
