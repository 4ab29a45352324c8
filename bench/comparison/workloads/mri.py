"""A whole job: reconstructing an MRI scan."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..case import Array, Call, Case, Peer, Workloads, gpud_feature, rel_l2
from ..source import Source

ITERATIONS, TOL = 20, 1e-4


def conjugate_gradients(normal: Callable[[Array], Array], goal: Array) -> Array:
    x, residual, direction, energy = np.zeros_like(goal), goal, goal, np.vdot(goal, goal).real
    for _ in range(ITERATIONS):
        change = normal(direction)
        step = energy / np.vdot(direction, change).real
        x, residual = x + step * direction, residual - step * change
        energy, before = np.vdot(residual, residual).real, energy
        direction = residual + energy / before * direction
    return x


def sense(s: Source, side: int, rank: int, coils: int, spokes: int) -> Case:
    """A radial scan reconstructed by CG-SENSE, with density weights."""
    side, spokes = s.sizes(side // 2, spokes)
    shape, n = (2 * side,) * rank, np.arange(spokes)
    z, angle = (
        (n * 0.4656 % 1, 2 * np.pi * n * 0.6823) if rank == 3 else (0 * n, np.pi * n * 0.618034)
    )
    directions = np.stack(
        [z, np.sqrt(1 - z * z) * np.sin(angle), np.sqrt(1 - z * z) * np.cos(angle)], 1
    )[:, -rank:]
    points = (
        directions[:, None] * np.linspace(-np.pi, np.pi, 4 * side, endpoint=False)[:, None]
    ).reshape(-1, rank)
    weights = np.maximum(np.linalg.norm(points, axis=1), np.pi / side / 8) ** (rank - 1)
    points, weights = points.astype(np.float32), (weights / weights.sum()).astype(np.float32)
    axes = np.meshgrid(*(np.linspace(-1, 1, m) for m in shape), indexing="ij")
    radius = np.sqrt(sum(a**2 for a in axes))
    phantom = (radius < 0.8) * (1 + 0.5 * np.sin(9 * axes[0]) * np.cos(7 * axes[1]))
    maps = np.stack(
        [
            1 / (axes[-1] + 1j * axes[-2] - 1.6 * np.exp(2j * np.pi * c / coils))
            for c in range(coils)
        ]
    )
    maps = (maps / np.linalg.norm(maps, axis=0)).astype(np.complex64)
    ducc0, options = (
        import_module("ducc0"),
        {"coord": points, "epsilon": TOL, "nthreads": s.threads},
    )
    samples = ducc0.nufft.plan(nu2u=False, grid_shape=shape, **options).u2nu(
        grid=(maps * phantom).astype(np.complex64), forward=True
    )

    def solve(forward: Callable[[Array], Array], adjoint: Callable[[Array], Array]) -> Array:
        conjugates = maps.conj()

        def back(y: Array) -> Array:
            return (conjugates * adjoint(weights * y)).sum(0)

        return conjugate_gradients(lambda x: back(forward(maps * x)), back(samples))

    def with_ducc0() -> Array:
        plan = ducc0.nufft.plan(nu2u=False, grid_shape=shape, **options)
        return solve(
            lambda x: plan.u2nu(grid=x, forward=True), lambda y: plan.nu2u(points=y, forward=False)
        )

    def with_toeplitz() -> Array:
        big, corner, conjugates = tuple(2 * m for m in shape), tuple(map(slice, shape)), maps.conj()
        spread = ducc0.nufft.nu2u(
            points=weights.astype(np.complex64),
            forward=False,
            out=np.empty(big, np.complex64),
            **options,
        )
        fft = partial(ducc0.fft.c2c, nthreads=s.threads)
        kernel = np.ascontiguousarray(fft(np.fft.ifftshift(spread), inorm=2).real)
        padded, work = (ducc0.misc.make_noncritical(np.zeros(big, np.complex64)) for _ in range(2))

        def normal(x: Array) -> Array:
            total = np.zeros_like(x)
            for coil, conjugate in zip(maps, conjugates, strict=True):
                np.multiply(coil, x, out=padded[corner])
                np.multiply(fft(padded, out=work), kernel, out=work)
                total += conjugate * fft(work, forward=False, out=work)[corner]
            return total

        plan = ducc0.nufft.plan(nu2u=True, grid_shape=shape, **options)
        return conjugate_gradients(
            normal, (conjugates * plan.nu2u(points=weights * samples, forward=False)).sum(0)
        )

    def with_finufft(m: Any) -> Array:
        plans = [
            m.Plan(kind, shape, coils, TOL, dtype="complex64", nthreads=s.threads)
            for kind in (2, 1)
        ]
        for plan in plans:
            plan.setpts(*points.T.copy())
        return solve(*(plan.execute for plan in plans))

    def own() -> Call:
        mri = gpud_feature("mri")
        return lambda: mri.Sense(points, maps, weights=weights, tol=TOL).solve(
            samples, iterations=ITERATIONS
        )

    return Case(
        "",
        [samples, points, maps, weights],
        {},
        rel_l2,
        5e-3,
        [
            Peer("ducc0", "ducc0", lambda _: with_ducc0),
            Peer("ducc0 toeplitz", "ducc0", lambda _: with_toeplitz),
            Peer("finufft", "finufft", lambda m: partial(with_finufft, m)),
        ],
        own=own,
    )


WORKLOADS: Workloads = {
    "job_sense_2d": (sense, 256, 2, 12, 200),
    "job_sense_3d": (sense, 64, 3, 4, 1500),
}
