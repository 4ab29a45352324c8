"""Simulates a multi-coil radial MRI scan of a phantom, and reconstructs it by conjugate gradients.

reconstruct() does that with gpud.mri. To write a solver of your own, start from
reconstruct_in_numpy(), which --numpy runs. It does the same in NumPy code under gpud.function, so
its images and samples stay on the device from step to step.
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gpud
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Complex = NDArray[np.complex64]
Real = NDArray[np.float32]

TOL = 1e-4  # Far below the noise.
NOISE = 0.005  # Relative to the samples' root mean square.
GOLDEN_ANGLE = math.pi * (math.sqrt(5) - 1) / 2

# Shepp and Logan's head with Toft's contrast: brightness, half-axes, centre and degrees of tilt.
ELLIPSES = [
    (1.0, 0.69, 0.92, 0, 0, 0),
    (-0.8, 0.6624, 0.874, 0, -0.0184, 0),
    (-0.2, 0.11, 0.31, 0.22, 0, -18),
    (-0.2, 0.16, 0.41, -0.22, 0, 18),
    (0.1, 0.21, 0.25, 0, 0.35, 0),
    (0.1, 0.046, 0.046, 0, 0.1, 0),
    (0.1, 0.046, 0.046, 0, -0.1, 0),
    (0.1, 0.046, 0.023, -0.08, -0.605, 0),
    (0.1, 0.023, 0.023, 0, -0.606, 0),
    (0.1, 0.023, 0.046, 0.06, -0.605, 0),
]


def pixel_centres(size: int) -> Complex:
    """As x + iy, from -1 to 1 with y upwards."""
    steps = (2 * np.arange(size) + 1) / size - 1
    return np.asarray(steps - 1j * steps[:, None], np.complex64)


def draw_phantom(size: int) -> Real:
    """Each pixel is the mean of 4 x 4 samples, which smooths the edges."""
    places = pixel_centres(4 * size)
    fine = np.zeros(places.shape, np.float32)
    for brightness, width, height, x, y, degrees in ELLIPSES:
        turned = (places - complex(x, y)) * np.exp(-1j * math.radians(degrees))
        fine[(turned.real / width) ** 2 + (turned.imag / height) ** 2 <= 1] += brightness
    return np.asarray(fine.reshape(size, 4, size, 4).mean(axis=(1, 3)), np.float32)


def coil_sensitivities(size: int, coils: int) -> Complex:
    """The fields of wires in a ring around the head, scaled so that their squares sum to 1."""
    wires = 1.5 * np.exp(2j * np.pi * np.arange(coils) / coils)
    fields = 1 / (pixel_centres(size) - wires[:, None, None])
    return np.asarray(fields / np.linalg.norm(fields, axis=0), np.complex64)


def radial_trajectory(size: int, spokes: int) -> Real:
    """[samples, 2] in radians: spokes through the centre, a golden angle apart."""
    radii = np.linspace(-np.pi, np.pi, 2 * size, endpoint=False)
    places = np.outer(np.exp(1j * GOLDEN_ANGLE * np.arange(spokes)), radii).ravel()
    return np.asarray(np.stack([places.imag, places.real], axis=1), np.float32)


def radial_weights(points: Real, size: int, spokes: int) -> Real:
    """The fraction of k-space that each sample covers, which is least where the spokes meet.

    For a trajectory that has no such formula, there is gpud.mri.density_compensation.
    """
    step = np.pi / size
    radii = np.maximum(np.linalg.norm(points, axis=1), step / 4)
    return np.asarray(radii * step / (4 * np.pi * spokes), np.float32)


def add_noise(samples: Complex) -> Complex:
    real, imaginary = np.random.default_rng(0).normal(size=(2, *samples.shape))
    deviation = NOISE * np.linalg.norm(samples) / math.sqrt(2 * samples.size)
    return np.asarray(samples + deviation * (real + 1j * imaginary), np.complex64)


def reconstruct(phantom: Complex, coils: int, spokes: int, steps: int) -> tuple[Complex, Complex]:
    """Scans the phantom, and returns its images by gridding and by conjugate gradients."""
    points = radial_trajectory(len(phantom), spokes)
    weights = radial_weights(points, len(phantom), spokes)
    sense = gpud.mri.Sense(points, coil_sensitivities(len(phantom), coils), weights, tol=TOL)
    samples = add_noise(sense.forward(phantom))
    return sense.adjoint(weights * samples), sense.solve(samples, iterations=steps)


class Scanner:
    """The linear map from an image to each coil's samples, and its adjoint, from plain NUFFTs.

    The trajectory is a gpud constant, so it is uploaded and sorted only once.
    """

    def __init__(self, size: int, coils: int, spokes: int) -> None:
        self.sensitivities = gpud.constant(coil_sensitivities(size, coils))
        self.trajectory = gpud.constant(radial_trajectory(size, spokes))
        self.weights = gpud.constant(radial_weights(self.trajectory, size, spokes))

    @gpud.function
    def scan(self, image: Complex) -> Complex:
        samples: Complex = gpud.nufft(self.sensitivities * image, self.trajectory, tol=TOL)
        return samples

    @gpud.function
    def back_project(self, samples: Complex) -> Complex:
        """The adjoint of `scan`, applied to the weighted samples."""
        coil_images = gpud.nufft(
            self.weights * samples,
            self.trajectory,
            transform_type="type_1",
            fft_direction="backward",
            grid_shape=self.sensitivities.shape[1:],
            tol=TOL,
        )
        # This is the sum of conj(sensitivities) * coil_images. gpud records only expressions that
        # involve an argument, so sensitivities.conj() would be computed and uploaded on every call.
        image: Complex = (self.sensitivities * coil_images.conj()).sum(axis=0).conj()
        return image


def divide_or_zero(top: Any, bottom: Any) -> Real:
    """`bottom` is 0 once the solver has converged. Testing it with `if` would cut the request."""
    quotient: Real = top / np.where(bottom > 0, bottom, np.inf)
    return quotient


@gpud.function
def conjugate_gradients(apply: Callable[[Complex], Complex], goal: Complex, steps: int) -> Complex:
    """Approaches the solution of apply(x) = goal, for a Hermitian, positive definite `apply`."""
    solution, residual, direction = np.zeros_like(goal), goal.copy(), goal.copy()
    energy = np.vdot(residual, residual).real
    for _ in range(steps):
        change = apply(direction)
        length = divide_or_zero(energy, np.vdot(direction, change).real)
        solution += length * direction
        residual -= length * change
        energy, previous_energy = np.vdot(residual, residual).real, energy
        direction *= divide_or_zero(energy, previous_energy)
        direction += residual
    return solution


def reconstruct_in_numpy(
    phantom: Complex, coils: int, spokes: int, steps: int
) -> tuple[Complex, Complex]:
    scanner = Scanner(len(phantom), coils, spokes)
    gridded = scanner.back_project(add_noise(scanner.scan(phantom)))
    return gridded, conjugate_gradients(
        lambda image: scanner.back_project(scanner.scan(image)), gridded, steps
    )


def draw_panels(panels: dict[str, Complex]) -> Image.Image:
    """The magnitudes side by side, under their names. A gamma of 0.7 shows faint streaks."""
    side, margin = 384, 20
    picture = Image.new("L", (side * len(panels), side + margin))
    for index, (name, image) in enumerate(panels.items()):
        panel = Image.fromarray((255 * np.minimum(np.abs(image), 1) ** 0.7).astype(np.uint8))
        picture.paste(panel.resize((side, side), Image.Resampling.BICUBIC), (index * side, margin))
        ImageDraw.Draw(picture).text((index * side + 8, 4), name, fill=255)
    return picture


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default, meaning in [
        ("--size", 256, "pixels on a side"),
        ("--coils", 8, "receiver coils"),
        ("--spokes", 96, "lines through k-space; one coil alone needs 1.6 times the size"),
        ("--steps", 30, "steps of conjugate gradients"),
    ]:
        parser.add_argument(name, type=positive, default=default, help=f"{meaning} ({default})")
    parser.add_argument("--numpy", action="store_true", help="use the solver written in NumPy")
    parser.add_argument("--out", type=Path, default=Path("mri.png"), help="the picture (mri.png)")
    options = parser.parse_args()

    phantom = draw_phantom(options.size).astype(np.complex64)
    run = reconstruct_in_numpy if options.numpy else reconstruct
    try:
        gridded, solved = run(phantom, options.coils, options.spokes, options.steps)
    except gpud.Error as error:
        parser.exit(1, f"mri: {error}\n")

    call = gpud.last_call()
    assert call is not None
    print(f"the solver ran on {call.device_name}" + (f", because {call.why}" if call.why else ""))
    results = {"gridding": gridded, "conjugate gradients": solved}
    for name, image in results.items():
        relative_error = np.linalg.norm(image - phantom) / np.linalg.norm(phantom)
        print(f"relative error of {name}: {relative_error:.4f}")
    picture = draw_panels(
        {"phantom": phantom, **results, "its error, times 5": 5 * (solved - phantom)}
    )
    try:
        picture.save(options.out)
    except (OSError, ValueError) as error:
        parser.exit(1, f"mri: cannot write {str(options.out)!r}: {error}\n")
    print(f"wrote {options.out}")


if __name__ == "__main__":
    main()
