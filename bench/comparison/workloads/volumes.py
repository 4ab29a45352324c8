"""Functions of volumes beside scipy.ndimage and others, and resizing beside Pillow."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..case import Array, Call, Case, Peer, Workloads, gpud_feature, max_abs, max_rel, unequal
from ..source import Source


def volume(s: Source, side: int = 128) -> Array:
    """Smooth, of about unit size, and zero near its faces, where the libraries' rules differ."""
    shape = s.sizes(side, side, side)
    f2 = sum(f**2 for f in np.ix_(*map(np.fft.fftfreq, shape)))
    x = np.fft.ifftn(np.fft.fftn(s.normal(*shape)) * np.exp(-2 * (np.pi * 4) ** 2 * f2)).real
    x = x / x.std() + 0.1 * s.normal(*shape)
    for taper in np.ix_(
        *(((np.minimum(np.arange(n), np.arange(n)[::-1]) - 8) / 8).clip(0, 1) for n in shape)
    ):
        x *= taper
    return x.astype(np.float32)


def classes(x: Array) -> Array:
    return np.digitize(x, [0.5, 1, 1.5]).astype(np.uint8)


def rotation(s: Source, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The matrix and offset that rotate by 20 to 30 degrees about the centre, and zoom slightly."""
    axis = s.rng.normal(size=3)
    k, a = np.cross(np.eye(3), axis / np.linalg.norm(axis)), np.radians(s.rng.uniform(20, 30))
    matrix, centre = (
        0.9 * (np.eye(3) + np.sin(a) * k + (1 - np.cos(a)) * k @ k),
        (np.array(shape) - 1) / 2,
    )
    return matrix, centre - matrix @ centre


def coordinates(
    nd: Any, shape: tuple[int, ...], matrix: Array, offset: Array, coarse: Array
) -> Array:
    """An affine map plus a smooth displacement, [3, *shape]."""
    z, y, x = np.ix_(*(np.arange(n, dtype=np.float32) for n in shape))
    m, o = (a.astype(np.float32).reshape(3, -1, 1, 1, 1) for a in (matrix, offset))
    bend = nd.zoom(coarse, (1, *np.divide(shape, coarse.shape[1:])), order=1, mode="nearest")
    return bend + (o[:, 0] + m[:, 0] * z + m[:, 1] * y) + m[:, 2] * x


def torch_grid(torch: Any, points: Array, shape: tuple[int, ...]) -> Any:
    return torch.from_numpy(
        np.moveaxis(points, 0, -1)[..., ::-1] * (2 / (np.array(shape[::-1], np.float32) - 1)) - 1
    )[None]


def torch_sample(torch: Any, x: Array, grid: Any, mode: str) -> Array:
    tensor = torch.from_numpy(x)[None, None].float()
    return (
        torch.nn.functional.grid_sample(tensor, grid, mode, align_corners=True)[0, 0]
        .numpy()
        .astype(x.dtype, copy=False)
    )


def opencv_blur(cv2: Any, x: Array, sigma: float) -> Array:
    taps, out = (
        cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma, cv2.CV_32F),
        np.empty_like(x),
    )
    for plane, target in zip(x, out, strict=True):
        cv2.sepFilter2D(plane, -1, taps, taps, target, borderType=cv2.BORDER_REFLECT)
    rows = out.reshape(len(x), -1)
    return cv2.sepFilter2D(
        rows, -1, np.ones(1, np.float32), taps, borderType=cv2.BORDER_REFLECT
    ).reshape(x.shape)


def opencv_zoom(cv2: Any, x: Array, shape: tuple[int, ...]) -> Array:
    planes = np.stack([cv2.resize(plane, shape[:0:-1]) for plane in x]).reshape(len(x), -1)
    return cv2.resize(planes, (planes.shape[1], shape[0])).reshape(shape)


def itk_resample(sitk: Any, x: Array, transform: Any, method: int) -> Call:
    image = sitk.GetImageFromArray(x)
    return lambda: sitk.Resample(image, transform, method)


def from_itk(image: Any) -> Array:
    return import_module("SimpleITK").GetArrayFromImage(image)


def like_scipy(
    call: Callable[[Any], Any], inputs: list[Array], measure: Any, limit: float, *peers: Peer
) -> Case:
    """`call` takes scipy.ndimage or gpud.ndimage. SciPy is the reference."""
    return Case(
        "",
        inputs,
        {},
        measure,
        limit,
        [Peer("scipy", "scipy.ndimage", lambda m: partial(call, m)), *peers],
        own=lambda: partial(call, gpud_feature("ndimage")),
    )


def affine(s: Source, order: int) -> Case:
    x = volume(s)
    matrix, offset = rotation(s, x.shape)

    def itk(m: Any) -> Call:
        transform = m.AffineTransform(matrix[::-1, ::-1].ravel().tolist(), offset[::-1].tolist())
        return itk_resample(m, x, transform, m.sitkLinear if order == 1 else m.sitkBSpline)

    return like_scipy(
        lambda nd: nd.affine_transform(x, matrix, offset, order=order),
        [x],
        max_abs,
        2e-4,
        Peer("simpleitk", "SimpleITK", itk, from_itk),
    )


def elastic(s: Source, order: int | str) -> Case:
    x = volume(s)
    points = coordinates(
        import_module("scipy.ndimage"), x.shape, *rotation(s, x.shape), 3 * s.normal(3, 7, 7, 7)
    )
    x = classes(x) if order in (0, "label") else x
    if order == "label":

        def vote(torch: Any, grid: Any) -> Array:
            one_hot = torch.stack([torch.from_numpy(x) == i for i in range(4)]).float()[None]
            weights = torch.nn.functional.grid_sample(
                one_hot, grid, padding_mode="border", align_corners=True
            )
            return weights.max(1)[1][0].byte().numpy()

        return Case(
            "",
            [x, points],
            {},
            unequal,
            1e-4,
            [Peer("torch", "torch", lambda m: partial(vote, m, torch_grid(m, points, x.shape)))],
            own=lambda: partial(gpud_feature("ndimage.map_coordinates"), x, points, order="label"),
        )
    mode = "bilinear" if order else "nearest"
    peer = Peer(
        "torch",
        "torch",
        lambda m: partial(torch_sample, m, x, torch_grid(m, points, x.shape), mode),
    )
    return like_scipy(
        lambda nd: nd.map_coordinates(x, points, order=order),
        [x, points],
        max_abs if order else unequal,
        2e-4 if order else 1e-4,
        *([peer] if order != 3 else []),
    )


def zoom(s: Source, order: int) -> Case:
    x, shape = volume(s, 80), s.sizes(128, 128, 128)

    def trilinear(m: Any) -> Array:
        return m.nn.functional.interpolate(m.from_numpy(x)[None, None], shape, mode="trilinear")[
            0, 0
        ]

    peers = (
        [
            Peer("torch", "torch", lambda m: partial(trilinear, m)),
            Peer("opencv", "cv2", lambda m: partial(opencv_zoom, m, x, shape)),
        ]
        if order == 1
        else []
    )
    return like_scipy(
        lambda nd: nd.zoom(
            x, np.divide(shape, x.shape), order=order, mode="nearest", grid_mode=True
        ),
        [x],
        max_abs,
        2e-4,
        *peers,
    )


def gaussian(s: Source) -> Case:
    x = volume(s)
    return like_scipy(
        lambda nd: nd.gaussian_filter(x, 1.0),
        [x],
        max_abs,
        1e-5,
        Peer("opencv", "cv2", lambda m: partial(opencv_blur, m, x, 1.0)),
    )


def distance(s: Source) -> Case:
    mask, spacing = volume(s) > 0.3, (2.5, 0.8, 0.8)
    peer = Peer(
        "edt",
        "edt",
        lambda m: partial(m.edt, mask, anisotropy=spacing, parallel=s.threads),
        np.float64,
    )
    return like_scipy(
        lambda nd: nd.distance_transform_edt(mask, spacing), [mask], max_rel, 1e-5, peer
    )


def label(s: Source) -> Case:
    mask = volume(s) > 0.8
    peer = Peer(
        "cc3d", "cc3d", lambda m: partial(m.connected_components, mask, connectivity=26), np.int32
    )
    return like_scipy(lambda nd: nd.label(mask, np.ones((3, 3, 3)))[0], [mask], unequal, 0, peer)


def dilate(s: Source) -> Case:
    mask, ball = volume(s) > 1, sum(i**2 for i in np.ogrid[-3:4, -3:4, -3:4]) <= 9
    peer = Peer("edt", "edt", lambda m: lambda: m.edtsq(~mask, parallel=s.threads) <= 9)
    return like_scipy(lambda nd: nd.binary_dilation(mask, ball), [mask], unequal, 0, peer)


def fill_holes(s: Source) -> Case:
    mask = np.abs(volume(s) - 0.8) < 0.5
    peer = Peer("fill_voids", "fill_voids", lambda m: partial(m.fill, mask))
    return like_scipy(lambda nd: nd.binary_fill_holes(mask), [mask], unequal, 0, peer)


def resize(s: Source, shape: tuple[int, int]) -> Case:
    photo, size = s.photos((1, *s.sizes(*shape)), np.uint8)[0], s.sizes(224, 224)

    def torch(m: Any) -> Call:
        return partial(
            m.nn.functional.interpolate,
            m.from_numpy(photo)[None].permute(0, 3, 1, 2),
            size,
            mode="bilinear",
            antialias=True,
        )

    return Case(
        "",
        [photo],
        {},
        max_abs,
        1,
        [
            Peer(
                "pillow",
                "PIL.Image",
                lambda m: partial(m.fromarray(photo).resize, size[::-1], m.Resampling.BILINEAR),
            ),
            Peer("torch", "torch", torch, lambda x: x[0].permute(1, 2, 0)),
        ],
        own=lambda: partial(gpud_feature("image.resize"), photo, size),
    )


WORKLOADS: Workloads = {
    "volume_affine_linear": (affine, 1),
    "volume_affine_cubic": (affine, 3),
    "volume_elastic_nearest": (elastic, 0),
    "volume_elastic_linear": (elastic, 1),
    "volume_elastic_cubic": (elastic, 3),
    "volume_elastic_label": (elastic, "label"),
    "volume_zoom_linear": (zoom, 1),
    "volume_zoom_cubic": (zoom, 3),
    "volume_gaussian": (gaussian,),
    "volume_distance": (distance,),
    "volume_label": (label,),
    "volume_dilate": (dilate,),
    "volume_fill_holes": (fill_holes,),
    "resize_photo": (resize, (375, 500)),
    "resize_1080p": (resize, (1080, 1920)),
}
