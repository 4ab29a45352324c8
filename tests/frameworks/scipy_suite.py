"""Runs the tests that are installed with SciPy against the functions of gpud.ndimage.

    PYTHONPATH=build/python python tests/frameworks/scipy_suite.py [FUNCTION ...] [-OPTION ...]

Each function, by default all of gpud.ndimage.__all__, takes the place of SciPy's. A test that ends
in NotImplementedError counts as refused; -rs lists those. The run fails if any other test fails, if
more than a tenth are refused, or if a function is called by no test. Options go to pytest, and
GPUD_ON says where the calls run.
"""

import collections
import functools
import inspect
import itertools
import os
import re
import sys
import tempfile
from pathlib import Path

import gpud.ndimage
import pytest
import scipy.ndimage
from scipy._lib import _array_api

TESTS = Path(scipy.ndimage.__file__).with_name("tests")
OUTCOMES = ("passed", "refused", "failed")


@functools.cache
def source_with_helpers(function, *scopes):
    """A test's text, and that of the functions of its module or class that it names."""
    text = inspect.getsource(function)
    named = (
        getattr(scope, word, None) for word in set(re.findall(r"\w+", text)) for scope in scopes
    )
    helpers = [f for f in named if inspect.isfunction(f) and f.__module__ == function.__module__]
    return "".join([text, *map(inspect.getsource, helpers)])


class Plugin:
    def __init__(self, names):
        self.names = names
        self.called = set()  # By the test that is running.
        self.counts = {name: collections.Counter() for name in [*names, "all"]}

    def replace(self, name):
        theirs, ours = getattr(scipy.ndimage, name), getattr(gpud.ndimage, name)

        @functools.wraps(ours)
        def noting_the_call(*arguments, **keywords):
            self.called.add(name)
            return ours(*arguments, **keywords)

        setattr(scipy.ndimage, name, noting_the_call)
        # The tests' decorators look each function up here, to learn which array libraries it takes.
        table = getattr(_array_api, "xp_capabilities_table", {})
        if theirs in table:
            table[noting_the_call] = table[theirs]

    def pytest_sessionstart(self):
        for name in self.names:
            self.replace(name)

    def pytest_collection_modifyitems(self, items):
        """Most of SciPy's tests are of other functions, and would only take time."""
        pattern = re.compile(rf"\b({'|'.join(self.names)})\b")

        def names_a_function(item):
            values = item.callspec.params.values() if hasattr(item, "callspec") else ()
            given = [getattr(value, "__name__", value) for value in values]
            words = [word for word in given if isinstance(word, str)]
            text = source_with_helpers(item.function, item.module, item.cls)
            return any(map(pattern.search, [text, *words]))

        items[:] = filter(names_a_function, items)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = (yield).get_result()
        if call.when != "call":
            return
        outcome = report.outcome
        if report.failed and call.excinfo and call.excinfo.errisinstance(NotImplementedError):
            outcome, report.outcome = "refused", "skipped"
            report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
        for name in [*self.called, "all"] if self.called else ():
            self.counts[name][outcome] += 1
        self.called.clear()

    def report(self):
        """Prints the counts, and returns what is wrong with them."""
        print(f"{'':28}" + "".join(f"{outcome:>9}" for outcome in OUTCOMES))
        for name, counts in self.counts.items():
            print(f"{name:28}" + "".join(f"{counts[outcome]:9}" for outcome in OUTCOMES))
        problems = [
            f"no test of {name} passed" for name in self.names if not self.counts[name]["passed"]
        ]
        if 10 * self.counts["all"]["refused"] > sum(self.counts["all"][o] for o in OUTCOMES):
            problems.append("more than a tenth of the tests were refused")
        return problems


def main(arguments):
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    plugin = Plugin(names or sorted(gpud.ndimage.__all__))
    options = ["-q", "-c", os.devnull, f"--rootdir={TESTS}", f"--confcutdir={TESTS.parents[1]}"]
    options += ["-p", "no:cacheprovider", "--tb=short", "--disable-warnings"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = folder
        status = pytest.main([str(TESTS), *options, *arguments[len(names) :]], [plugin])
    return "\n".join(plugin.report()) or status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
