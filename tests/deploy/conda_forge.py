"""Programs that Debian does not have."""

import shutil

from deploy.tools import LONG, output_of


def from_conda_forge(folder, *packages):
    """Installs packages in a folder, unless they are there."""
    record = folder / "installed.txt"
    if not record.exists() or record.read_text() != " ".join(packages):
        conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        assert conda, f"install micromamba: this test needs conda-forge's {', '.join(packages)}"
        shutil.rmtree(folder, ignore_errors=True)
        command = [conda, "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge"]
        output_of(*command, *packages, timeout=LONG)
        record.write_text(" ".join(packages))
    return folder
