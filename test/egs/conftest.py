import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

EGS = Path(__file__).parents[2] / "egs"
sys.path.append(str(EGS / "TEMPLATE"))


@dataclass
class Recipe:
    folder: Path

    def __truediv__(self, path):
        return self.folder / path

    def run(self, *options, check=True, script="run.sh", **variables):
        """Return the exit status, and all output as `.stdout`."""
        # The copy has no tools/venv, so the recipe takes the active Python: this one.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            [self / script, *map(str, options)],
            env=os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": ""} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert not check or done.returncode == 0, done.stdout
        return done

    def refusal(self, *options, **more):
        done = self.run(*options, check=False, **more)
        assert done.returncode != 0, done.stdout
        return done.stdout


@pytest.fixture(scope="session")
def egs():
    return EGS


@pytest.fixture(scope="session")
def copy_recipe(tmp_path_factory):
    """Gives a recipe in a new copy of egs/, under a path that holds a space."""

    def copy(name):
        target = tmp_path_factory.mktemp("recipes") / "my clone" / "egs"
        outputs = shutil.ignore_patterns("data", "dump", "exp", "downloads")
        shutil.copytree(EGS, target, symlinks=True, ignore=outputs)
        return Recipe(target / name)

    return copy
