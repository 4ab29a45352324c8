"""Reading and writing PNG pictures."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
ADAM7 += [(1, 0, 2, 1)]


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def assemble(height, width, depth, colour_type, rows, interlaced=False, extra=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    body = extra + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + body


def encode(samples, depth, interlaced=False, extra=b"", colour_type=None):
    """Pillow writes neither interlaced pictures nor all depths."""
    parts = [samples[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [samples]
    rows = b"".join(
        b"\0" + np.packbits(row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1).tobytes()
        for part in parts
        for row in part
        if row.size
    )
    colour_type = colour_type or COLOUR_TYPES[np.atleast_3d(samples).shape[2]]
    return assemble(*samples.shape[:2], depth, colour_type, rows, interlaced, extra)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def sample(channels, depth=8):
    shape = (11, 13) if channels == 1 else (11, 13, channels)
    values = np.random.default_rng(3).integers(0, 2**depth, shape)
    return values.astype(np.int32 if depth == 16 else np.uint8)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def draw(ctl, array, *flags):
    """The picture that gpudctl makes of an array, and what it says."""
    ctl.save("array.npy", array)
    result = ctl.succeed("run", "mirror", "array.npy", "-o", "picture.PNG", *flags)
    with Image.open(ctl.folder / "picture.PNG", formats=["PNG"]) as image:
        return np.asarray(image), result.stderr


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pillow_and_gpudctl_read_each_other(ctl, channels):
    samples = sample(channels)
    assert_same(ctl.read(saved(Image.fromarray(samples))), samples)
    picture, said = draw(ctl, samples)
    assert_same(picture, samples)
    assert "rescaled" not in said


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("channels", "depth"), [(1, 1), (1, 2), (1, 4), (3, 8), (1, 16), (2, 16), (3, 16), (4, 16)]
)
def test_depths(ctl, channels, depth, interlaced):
    samples = sample(channels, depth)
    scale = 255 // (2**depth - 1) if depth < 8 else 1
    assert_same(ctl.read(encode(samples, depth, interlaced)), samples * scale)


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_palettes(ctl, depth):
    indices = sample(1, depth)
    colours = np.random.default_rng(4).integers(0, 256, (2**depth, 4), np.uint8)
    colours[-1, 3] = 255
    palette = chunk(b"PLTE", colours[:, :3].tobytes())
    assert_same(ctl.read(encode(indices, depth, False, palette, 3)), colours[indices, :3])
    palette += chunk(b"tRNS", colours[:-1, 3].tobytes())
    assert_same(ctl.read(encode(indices, depth, True, palette, 3)), colours[indices])


def test_a_transparent_colour_becomes_alpha(ctl):
    grey = Image.fromarray(np.uint8([[7, 8]]))
    assert ctl.read(saved(grey, transparency=7)).tolist() == [[[7, 0], [8, 255]]]
    rgb = saved(grey.convert("RGB"), transparency=(8, 8, 8))
    assert ctl.read(rgb).tolist() == [[[7, 7, 7, 255], [8, 8, 8, 0]]]


def test_gamma_and_the_like_change_nothing(ctl):
    extra = chunk(b"gAMA", struct.pack(">I", 100_000)) + chunk(b"sBIT", bytes([5] * 4))
    extra += chunk(b"bKGD", bytes(6)) + chunk(b"iCCP", b"not a profile")
    assert_same(ctl.read(encode(sample(4), 8, extra=extra)), sample(4))


def test_a_picture_over_a_million_pixels_wide(ctl):
    ctl.save("wide.npy", np.ones((1, 1_000_001), np.uint8))
    ctl.succeed("run", "mirror", "wide.npy", "-o", "wide.png")
    assert_same(ctl.read((ctl.folder / "wide.png").read_bytes()), ctl.load("wide.npy"))


@pytest.mark.parametrize("channels", [1, 3])
def test_16_bits_survive_a_round_trip(ctl, channels):
    samples = sample(channels, 16)
    result = ctl.succeed("run", "mirror", "-", "-o", "deep.png", feed=encode(samples, 16))
    assert "rescaled" not in result.stderr
    assert_same(ctl.read((ctl.folder / "deep.png").read_bytes()), samples)


def test_16_bits_are_uint16_for_an_operator_that_takes_no_int32(ctl):
    samples = sample(3, 16)
    ctl.succeed("run", "adjust_hsv_in_yiq", "-", "-o", "out.npy", feed=encode(samples, 16))
    assert_same(np.load(ctl.folder / "out.npy"), samples.astype(np.uint16))
    result = ctl.succeed("run", "mirror", "out.npy", "-o", "deep.png")
    assert "rescaled" not in result.stderr
    assert_same(ctl.read((ctl.folder / "deep.png").read_bytes()), samples)


def test_resizing_keeps_16_bits_where_the_filter_overshoots(ctl):
    edge = np.repeat([[0, 0, 65535, 65535]], 4, axis=0).astype(np.int32)
    arguments = "run", "resize", "-", "-a", "size=4,16", "-a", "method=bicubic", "-o"
    ctl.succeed(*arguments, "out.npy", feed=encode(edge, 16))
    result = ctl.succeed(*arguments, "out.png", feed=encode(edge, 16))
    assert "rescaled" not in result.stderr and ctl.load("out.npy").dtype == np.uint16
    assert np.array_equal(ctl.read((ctl.folder / "out.png").read_bytes()), ctl.load("out.npy"))


def test_16_bits_stay_int32_for_an_operator_of_the_first_release(ctl):
    samples = sample(3, 16)
    ctl.save("same.npy", np.float32([1, 0, 0, 0, 1, 0, 0, 0]))
    arguments = "run", "projective_transform", "-", "same.npy", "-o", "out.npy"
    ctl.succeed(*arguments, feed=encode(samples, 16))
    assert_same(ctl.load("out.npy"), samples)


def test_an_operator_that_refuses_16_bits_is_explained(ctl):
    arguments = "run", "gelu", "-", "-o", "out.npy"
    assert "16 bits a sample is read as uint16" in ctl.fail(
        2, *arguments, feed=encode(sample(1), 16)
    )


WHOLE = encode(sample(3), 8)
FRAMES = [Image.new("L", (2, 2), shade) for shade in (0, 9)]
REFUSALS = [
    *[("truncated", WHOLE[:length]) for length in (4, 8, 20, 100, -1)],
    ("CRC error", WHOLE[:-13] + bytes([WHOLE[-13] ^ 1]) + WHOLE[-12:]),
    ("CRC error", encode(sample(1), 8, extra=chunk(b"tRNS", b"\0\1")[:-4] + bytes(4))),
    ("damaged", assemble(5, 5, 8, 0, bytes(12))),
    ("damaged", assemble(1, 1, 8, 0, bytes(2), extra=chunk(b"NEWS", b""))),
    ("2000000000 x 2000000000 pixels", assemble(2 * 10**9, 2 * 10**9, 16, 6, bytes(99))),
    ("text mode", WHOLE.replace(b"\r\n", b"\n")),
    ("animated", saved(FRAMES[0], save_all=True, append_images=FRAMES[1:])),
    ("JPEG", saved(FRAMES[0], "JPEG")),
]


@pytest.mark.parametrize(("cause", "content"), REFUSALS, ids=[cause for cause, _ in REFUSALS])
def test_refusals(ctl, cause, content):
    assert cause in ctl.refusal(content)


def test_true_is_white(ctl):
    picture, said = draw(ctl, np.array([[False, True]]))
    assert picture.tolist() == [[0, 255]] and "rescaled" not in said


@pytest.mark.parametrize(
    ("values", "want", "ends"),
    [
        *[(np.array([-2, 0, 8], t), [0, 51, 255], (-2, 8)) for t in "hilefd"],
        (np.float32([0, 2, 10, np.inf, -np.inf, np.nan]), [0, 51, 255, 255, 0, 0], (0, 10)),
        (np.float16([2**-24, 0.2, np.inf, -np.inf, np.nan]), [0, 51, 255, 0, 0], (0, 1)),
        (np.float32([np.inf, np.inf]), [255, 255], (0, 1)),
        (np.float32([0, 0]), [0, 0], (0, 1)),
        (np.int32([7, 7]), [255, 255], (0, 7)),
        (np.float64([-1.5e308, -0.9e308, 1.5e308]), [0, 51, 255], (-1.5e308, 1.5e308)),
    ],
)
def test_other_dtypes_are_rescaled(ctl, values, want, ends):
    picture, said = draw(ctl, values[None])
    assert picture.tolist() == [want]
    assert f"picture.PNG: rescaled {values.dtype}" in said
    assert "{:g} as black and {:g} as white".format(*ends) in said


def test_quiet_rescaling(ctl):
    assert draw(ctl, np.eye(2), "-q")[1] == ""


@pytest.mark.parametrize("shape", [(11, 13, 1), (1, 11, 13, 1)])
def test_axes_of_length_one_are_dropped(ctl, shape):
    assert_same(draw(ctl, sample(1).reshape(shape))[0], sample(1))


@pytest.mark.parametrize("shape", [(), (3,), (0, 3), (2, 2, 0), (2, 2, 5), (2, 2, 2, 3)])
def test_shapes_without_a_picture_are_refused_before_the_run(ctl, shape):
    ctl.save("array.npy", np.zeros(shape, np.uint8))
    message = ctl.fail(2, "run", "mirror", "array.npy", "-o", "out.png")
    assert f"out.png: the output has shape {list(shape)}" in message and "ran on" not in message


def test_complex_is_refused(ctl):
    ctl.save("array.npy", np.zeros((2, 2), np.complex64))
    assert "complex64" in ctl.fail(2, "run", "mirror", "array.npy", "-o", "out.png")


def test_channels_are_never_taken_for_another_axis_without_a_warning(ctl):
    ctl.save("colour.npy", np.ones((8, 8, 3), "u1"))
    assert not ctl.succeed("run", "adjust_hsv_in_yiq", "colour.npy", "-o", "in.png", "-q").stderr
    distances = ("run", "euclidean_distance_transform", "in.png", "-o", "out.png", "-q")
    assert not ctl.succeed(*distances).stderr
    reading = ctl.succeed("run", "connected_components", "in.png", "-o", "out.npy", "-q")
    assert "warning: in.png has 3 channels" in reading.stderr
    writing = ctl.succeed("run", "connected_components", "colour.npy", "-o", "out.png", "-q")
    assert "warning: out.png gets the last axis" in writing.stderr
