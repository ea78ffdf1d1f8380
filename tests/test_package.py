"""What an installation holds and what importing it costs."""

import subprocess
import sys
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def data_files():
    """Every file that the product reads at run time, by its place in the checkout."""
    package = (ROOT / "src").rglob("*")
    found = [ROOT / "napari.yaml", *(ROOT / "sample_data").iterdir(), *package]
    wanted = {".yaml", ".jpg", ".webp", ".mp4", ".safetensors", ".pyi", ".typed"}
    return {
        path.relative_to(ROOT).as_posix() for path in found if path.suffix in wanted
    }


def test_the_wheel_holds_the_weights_samples_and_manifest(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    with ZipFile(wheel) as archive:
        held = set(archive.namelist())
    expected = {
        name.removeprefix("src/") if name.startswith("src/") else f"unmurk_data/{name}"
        for name in data_files()
    }
    assert any(name.endswith(".safetensors") for name in expected)
    assert expected <= held


def test_the_sdist_holds_them_too():
    included = SdistBuilder(str(ROOT)).recurse_included_files()
    assert data_files() <= {Path(file.relative_path).as_posix() for file in included}


def test_napari_is_pointed_at_the_current_manifest():
    (entry,) = distribution("napari-unmurk").entry_points.select(
        group="napari.manifest"
    )
    package, name = entry.value.split(":")
    installed = (files(package) / name).read_bytes()
    assert installed == (ROOT / "napari.yaml").read_bytes(), "install the package again"


def test_importing_unmurk_loads_nothing_heavy():
    code = "import sys, unmurk; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "av", "qtpy", "napari", "numpy"} & set(loaded)
