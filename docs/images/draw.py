"""Draws the docs' pictures again, from the examples' synthetic data.

    PYTHONPATH=build/python build/frameworks/bin/python docs/images/draw.py

`./dev test-frameworks` makes that environment, which has PyTorch and TensorFlow.
"""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import gpud.tensorflow as tfa
import numpy as np
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
CAPTION_HEIGHT = 24
GAP = 4


def run_example(name: str, *arguments: str) -> Image.Image:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out.png")
        subprocess.run([sys.executable, EXAMPLES / name, *arguments, "--out", out], check=True)
        return Image.open(out).convert("RGB")


def side_by_side(panels: dict[str, Image.Image], height: int) -> Image.Image:
    """The panels at one height, each under its caption."""
    widths = [panel.width * height // panel.height for panel in panels.values()]
    picture = Image.new("RGB", (sum(widths) + GAP * (len(widths) - 1), height + CAPTION_HEIGHT))
    left = 0
    for (caption, panel), width in zip(panels.items(), widths, strict=True):
        small = panel.resize((width, height), Image.Resampling.LANCZOS)
        picture.paste(small, (left, CAPTION_HEIGHT))
        ImageDraw.Draw(picture).text((left + GAP, GAP), caption, font=ImageFont.load_default(14))
        left += width + GAP
    return picture


def mri_panels() -> dict[str, Image.Image]:
    """The example's four squares, without its small captions."""
    strip = run_example("mri.py")
    side = strip.width // 4
    captions = ["the phantom", "gridding", "conjugate gradients", "its error, times 5"]
    return {
        caption: strip.crop((i * side, strip.height - side, (i + 1) * side, strip.height))
        for i, caption in enumerate(captions)
    }


def addons_panels() -> dict[str, Image.Image]:
    demo = runpy.run_path(str(EXAMPLES / "demo.py"))
    sample = demo["draw_sample"]()
    is_light = (sample.mean(axis=2, keepdims=True) > 128).astype(np.uint8)
    distances = tfa.image.euclidean_dist_transform(is_light).numpy()
    results = {
        "the input": sample,
        "rotate": tfa.image.rotate(sample, 0.35, "bilinear"),
        "shear_x": tfa.image.shear_x(sample, 0.3, replace=0),
        "adjust_hsv_in_yiq": tfa.image.adjust_hsv_in_yiq(sample, delta_hue=2.0),
        "euclidean_dist_transform": demo["shade"](distances[..., 0]),
    }
    return {name: Image.fromarray(np.asarray(pixels)) for name, pixels in results.items()}


def main() -> None:
    patches = run_example("dataloader.py", "--samples", "5")
    mri, addons = mri_panels(), addons_panels()
    overview = {
        "Augment 3D patches": patches.crop((0, 0, patches.width * 4 // 6, patches.height)),
        "Reconstruct MRI scans": mri["conjugate gradients"],
        "Warp pictures": addons["rotate"],
    }
    pictures = {
        "overview": side_by_side(overview, 180),
        "patches": patches.resize((900, 300), Image.Resampling.LANCZOS),
        "mri": side_by_side(mri, 240),
        "addons": side_by_side(addons, 135),
    }
    for name, picture in pictures.items():
        picture.save(HERE / f"{name}.jpg", quality=85, optimize=True)


if __name__ == "__main__":
    main()
