"""Each kind of install, in an environment of its own. `make installs` runs these."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import support

pytestmark = [pytest.mark.installs, pytest.mark.training]

ROOT = Path(__file__).parents[1]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The arguments of `pip install` for each kind, made from a copy."""
    copy, dist = tmp_path_factory.mktemp("copy"), tmp_path_factory.mktemp("dist")
    for name in ("espnet_batching", "hook"):
        shutil.copytree(
            ROOT / name, copy / name, ignore=shutil.ignore_patterns("*.pyc")
        )
    for path in filter(Path.is_file, ROOT.glob("[!.]*")):
        shutil.copy(path, copy)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "copy"]):
        run("git", *command, cwd=copy)
    for kind in ("sdist", "wheel"):
        code = f"from setuptools.build_meta import *; build_{kind}({str(dist)!r})"
        run(sys.executable, "-c", code, cwd=copy)
    return {
        "wheel": list(dist.glob("*.whl")),
        "sdist": list(dist.glob("*.tar.gz")),
        "git": [f"git+{copy.as_uri()}"],
        "editable": ["-e", copy],
    }


def borrowing_environment(folder):
    """An empty environment that sees every package of this one, except ours."""
    venv.create(folder / "venv", symlinks=True)
    (folder / "borrowed").mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "espnet_batching" not in path.name:
            (folder / "borrowed" / path.name).symlink_to(path)
    (site_packages,) = folder.glob("venv/lib/*/site-packages")
    # As a site folder, since ESPnet needs the .pth file that provides distutils.
    line = f"import site; site.addsitedir({str(folder / 'borrowed')!r})\n"
    (site_packages / "borrowed.pth").write_text(line)
    (folder / "venv/nltk_data").symlink_to(Path(sys.prefix, "nltk_data"))
    return folder / "venv/bin/python", site_packages


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git", "editable"])
def test_an_install_trains_and_uninstalls_without_a_trace(kind, sources, tmp_path):
    python, site_packages = borrowing_environment(tmp_path)
    run(python, "-m", "pip", "install", *OFFLINE, *sources[kind], cwd=tmp_path)

    corpus = support.speech_corpus(tmp_path / "data")
    argv = support.arguments("asr", corpus, tmp_path / "exp", {"batch_type": "budget"})
    log = run(python, "-m", "espnet2.bin.asr_train", *argv, cwd=tmp_path)
    assert "[train] budget: 80 utterances" in log
    assert (tmp_path / "exp/2epoch.pth").exists()
    run(python.with_name("espnet-batching"), "--help", cwd=tmp_path)
    if kind != "editable":
        package = ROOT / "espnet_batching"
        for path in [package / "py.typed", *package.rglob("*.html")]:
            assert (site_packages / path.relative_to(ROOT)).exists()

    run(python, "-m", "pip", "uninstall", "--yes", "espnet_batching", cwd=tmp_path)
    assert not list(site_packages.rglob("*espnet_batching*"))
    code = "import sys; print(end=''.join(m for m in sys.modules if 'espnet' in m))"
    assert run(python, "-c", code, cwd=tmp_path) == ""
