"""Rotates a picture and takes a distance transform of it, in the daemon that GPUD_SOCKET names.

`./dev demo` starts a private daemon and runs this.
"""

import argparse
import math
import sys
from pathlib import Path

import gpud
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

Pixels = NDArray[np.uint8]


def draw_sample() -> Pixels:
    """Dark shapes on a light gradient."""
    y, x = np.mgrid[0:1:480j, 0:1:640j]
    picture = Image.fromarray(
        np.dstack([250 - 70 * x, 190 + 50 * y, 170 + 85 * x]).astype(np.uint8)
    )
    draw = ImageDraw.Draw(picture)
    draw.ellipse((70, 70, 230, 230), outline="navy", width=18)
    draw.regular_polygon((460, 160, 90), 3, fill="darkred")
    draw.line([(x, 370 + 45 * math.sin(x / 40)) for x in range(60, 580)], "darkgreen", width=9)
    return np.asarray(picture)


def read_picture(path: Path) -> Pixels:
    """As RGB, upright, and on white where it is transparent."""
    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith("I;16"):
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            white = Image.new("RGBA", picture.size, "white")
            return np.asarray(Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"demo: cannot read {str(path)!r} as a picture: {error}")


def shade(distances: NDArray[np.float32]) -> Pixels:
    """Brighter is farther, with contour bands."""
    finite = np.where(np.isfinite(distances), distances, 0)
    fraction = finite / max(float(finite.max()), 1)
    return np.asarray(np.sqrt(fraction) * (225 + 30 * np.cos(75 * fraction)), np.uint8)


def save(pixels: Pixels, path: Path, op: str) -> None:
    """Writes the result of the last call, and says where that call ran."""
    Image.fromarray(pixels).save(path)
    call = gpud.last_call()
    assert call is not None
    print(f"{op} ran on {call.device_name}" + (f", because {call.why}" if call.why else ""))
    print(f"  wrote {path}")


def run_operators(picture: Pixels, folder: Path) -> None:
    rotated = gpud.image.rotate(picture, math.radians(20), "bilinear", on="daemon")
    save(rotated, folder / "rotated.png", "rotate")

    brightness = picture.mean(axis=2)
    is_light = brightness > (brightness.min() + brightness.mean()) / 2
    distances = gpud.euclidean_distance_transform(is_light.astype(np.uint8), on="daemon")
    save(shade(distances), folder / "distance.png", "euclidean_distance_transform")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, help="default: a drawn sample")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder to write to")
    options = parser.parse_args()
    picture = read_picture(options.picture) if options.picture else draw_sample()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        if not options.picture:
            Image.fromarray(picture).save(options.out / "sample.png")
        run_operators(picture, options.out)
    except (gpud.Error, OSError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
