"""The names and signatures of gpud.torch and gpud.tensorflow. tests/abi checks the others."""

from abi import facts, python_names


def test_names_and_signatures():
    facts.check("frameworks", python_names.framework_facts())
