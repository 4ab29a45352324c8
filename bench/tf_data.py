"""Times `rotate` in a parallel tf.data map, against TensorFlow's own kernel.

Images are uint8 RGB, and are blended bilinearly. With a fixed angle, TensorFlow's kernel is given a
finished transform. With random angles, both sides compute theirs in the pipeline.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import gpud.tensorflow as tfa
import numpy as np
import tensorflow as tf


def stock_rotate(image: Any, angle: Any) -> Any:
    side = image.shape[0]
    cos, sin = (f(angle) for f in ((tf.cos, tf.sin) if tf.is_tensor(angle) else (np.cos, np.sin)))
    half = (side - 1) / 2
    terms = [cos, -sin, half * (1 - cos + sin), sin, cos, half * (1 - cos - sin), 0, 0]
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=image[None],
        transforms=tf.convert_to_tensor([terms], tf.float32),
        output_shape=[side, side],
        fill_value=0,
        interpolation="BILINEAR",
    )[0]


def gpud_rotate(image: Any, angle: Any) -> Any:
    return tfa.image.rotate(image, angle, "bilinear")


def pipeline(rotate: Callable[..., Any], image: Any, is_random: bool, count: int) -> Any:
    def augment(x: Any) -> Any:
        return rotate(x, tf.random.uniform([], -3, 3) if is_random else 0.3)

    images = tf.data.Dataset.from_tensors(image).repeat(count)
    return images.map(augment, num_parallel_calls=tf.data.AUTOTUNE).batch(64)


def seconds_to_read(dataset: Any) -> float:
    start = time.perf_counter()
    for _ in dataset:
        pass
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="the fastest counts (5)")
    rounds = parser.parse_args().rounds
    print("pixels  angle   gpud images/s  TensorFlow images/s  ratio")
    for side, count in ((32, 8192), (224, 512)):
        image = tf.constant(np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8))
        both = (gpud_rotate, stock_rotate)
        actual, expected = (np.asarray(rotate(image, 0.3), int) for rotate in both)
        np.testing.assert_allclose(actual, expected, atol=1)
        for is_random in (False, True):
            datasets = [pipeline(rotate, image, is_random, count) for rotate in both]
            times = [list(map(seconds_to_read, datasets)) for _ in range(rounds)]
            ours, theirs = count / np.min(times, axis=0)
            angle = "random" if is_random else "fixed"
            print(f"{side:6}  {angle:6}  {ours:13.0f}  {theirs:19.0f}  {ours / theirs:5.2f}")


if __name__ == "__main__":
    main()
