"""Commands, flags and attributes, without a daemon."""

import math
import re

import numpy as np
import pytest

COMMANDS = ["run", "ops", "ping", "status", "doctor"]
ATTRS = "run", "mirror_attrs", "-o", "integers.npy", "-o", "real.npy"


def test_help_and_version(ctl):
    overview = ctl.succeed("--help").stdout.decode()
    assert ctl.fail(2) == overview == ctl.succeed("help").stdout.decode()
    for command in COMMANDS:
        text = ctl.succeed(command, "--help").stdout.decode()
        assert f"\n  {command} " in overview
        assert text.startswith(f"Usage: gpudctl {command} ") and "--socket PATH" in text
    assert re.fullmatch(rb"gpudctl \d+\.\d+\.\d+\n", ctl.succeed("--version").stdout)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("stauts", 'unknown command "stauts"; did you mean "status"?'),
        ("rnu", 'did you mean "run"?'),
        ("xyzzy", "see gpudctl --help"),
        ("status --jsno", 'unknown flag "--jsno"; did you mean "--json"?'),
        ("status -json", 'did you mean "--json"?'),
        ("run gelu x.npy --time=3", 'unknown flag "--time"; did you mean "--timeout"?'),
        ("run gelu x.npy -on gpu", 'did you mean "--on"?'),
        ("run gelu x.npy --on deamon", 'did you mean "daemon"?'),
        ("run gelu x.npy --on", "--on must be followed by a place"),
        ("run gelu x.npy --timeout 0", "above 0"),
        ("run gelu x.npy --timeout 3s", '--timeout is "3s"'),
        ("ping --wait -1", "0 or more"),
        ("ping --wait nan", "0 or more"),
        ("ping --on local", "--on daemon or --on gpu"),
        ("ping --json", "ping does not take --json"),
        ("status --json=1", "--json takes no value"),
        ("status now", 'unexpected argument "now"'),
        ("run", "usage: gpudctl run OP"),
        ("run gelu x.npy", "give one -o FILE for each output"),
        ("run gelu x.npy -o a -o b", "got 2 outputs"),
        ("run gelu x.npy x.npy -o a", "got 2 inputs"),
        ("run gelu -o a" + " x.npy" * 20, "got 20 inputs"),
        ("run gelu -o a" + " x.npy" * 40, "more than 32 arguments"),
        ("run gelo x.npy -o a", 'did you mean "gelu"?'),
        ("run gelu x.npy -o a -a aproximate=true", 'did you mean "approximate"?'),
        ("run gelu x.npy -o a -a approximate", "write -a NAME=VALUE"),
        ("run gelu x.npy -o a -a approximate=true -a approximate=true", "given twice"),
        ("ops distance", 'did you mean "distance_transform"?'),
        ("ops euclidean", 'did you mean "euclidean_distance_transform"?'),
    ],
)
def test_mistakes(ctl, line, cause):
    ctl.save("x.npy", [1.0])
    assert cause in ctl.fail(2, *line.split())


def test_ways_to_write_flags(ctl):
    ctl.save("-x.npy", [1.0])
    ctl.succeed(
        "--on=local", "run", "-oout.npy", "gelu", "--attr=approximate=false", "--", "-x.npy"
    )
    assert ctl.load("out.npy")[0] == pytest.approx((1 + math.erf(0.5**0.5)) / 2, rel=1e-9)


def test_run_says_where_and_why_in_one_line(ctl):
    ctl.save("x.npy", [1.0])
    result = ctl.succeed("run", "gelu", "x.npy", "-o", "y.npy")
    assert re.fullmatch(r"gpudctl: gelu ran on local cpu: .+\n", result.stderr)
    assert result.stdout == b""
    assert ctl.succeed("run", "gelu", "x.npy", "-o", "y.npy", "-q").stderr == ""


def test_names_are_escaped(ctl):
    message = ctl.fail(2, "run", "gelu", b"caf\xc3\xa9\n\x1b[2J\xc2\x9b\xff%s", "-o", "y.npy")
    assert message.startswith(r"gpudctl: café\x0a\x1b[2J\xc2\x9b\xff%s: ")


@pytest.mark.parametrize(
    ("attrs", "integers", "real"),
    [
        ("count=0", [1, 0, 0], 0.25),
        ("count=-9223372036854775808 flag=FALSE lambda=-1e-3", [0, -(2**63), 0], -0.001),
        ("count=+010 flag=True dtype=float64 lambda=7", [1, 10, 2], 7),
        ("count=1 sizes=23,-29 lambda=-inf", [1, 1, 0, 23, -29], -math.inf),
        ("count=1 sizes= lambda=nan", [1, 1, 0], math.nan),
        ("count=1 lambda=1e-320 sizes=5" + ",5" * 63, [1, 1, 0] + [5] * 64, 1e-320),
    ],
)
def test_attributes(ctl, attrs, integers, real):
    ctl.succeed(*ATTRS, *(f"-a{attr}" for attr in attrs.split()))
    assert ctl.load("integers.npy").tolist() == integers
    np.testing.assert_equal(ctl.load("real.npy"), real)


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("flag", ["", "1", "yes", "truee"]),
        (
            "count",
            ["", "1.0", "1e3", "0x10", " 1", "1 ", "1,2", "-", str(2**63), str(-(2**63) - 1)],
        ),
        ("lambda", ["", "1e999", "1,5", "0x1p3", " 1", "1f", "nan(1)", "true"]),
        ("sizes", [",", "1,", ",1", "1,,2", "1 2", "1x2", "1.5", f"1,{2**63}", "1" + ",1" * 64]),
        ("dtype", ["", "Float32", "1"]),
    ],
)
def test_attributes_are_parsed_strictly(ctl, name, texts):
    for text in texts:
        assert f'{name} is "{text[:50]}' in ctl.fail(2, *ATTRS, "-a", f"{name}={text}")


def test_ops_lists_operators_that_it_can_describe(ctl):
    names = [line.split()[0] for line in ctl.succeed("ops").stdout.decode().splitlines()]
    assert names == sorted(names) and {"gelu", "mirror"} <= set(names)
    for name in names:
        assert ctl.succeed("ops", name).stdout.decode().startswith(f"{name}(")


def test_ops_describes(ctl):
    text = ctl.succeed("ops", "mirror_pair").stdout.decode()
    assert text.startswith("mirror_pair(x[, y]) -> first, second\nCopies x")
    assert "  y: bool | uint8 | " in text and "bfloat16; any rank\n" in text
    assert ctl.succeed("ops", "mirror_attrs").stdout.decode().splitlines()[4::2] == [
        "  flag: true | false (default: true)",
        "  count: an integer (required)",
        "  dtype: float32 | float16 | float64 (default: float32)",
        "  sizes: integers separated by commas",
        "  lambda: a number, nan, inf or -inf (default: 0.25)",
    ]


def test_an_unwritable_stdout_is_a_failure(ctl):
    ctl.save("x.npy", [1.0])
    with (ctl.folder / "x.npy").open("rb") as read_only:
        assert "standard output" in ctl.fail(1, "ops", stdout=read_only)


def test_libraries_are_not_sought_in_the_working_folder(ctl):
    (ctl.folder / "libpng16.so.16").write_text("not a library")
    ctl.succeed("--version", variables={"LD_LIBRARY_PATH": None})
