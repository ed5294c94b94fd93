"""Puts the start-up hook at the top of site-packages, which setup.cfg cannot say."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK = ("hook/espnet_batching.pth", "hook/_espnet_batching_hook.py")


class BuildWithHook(build_py):
    """Ships the hook inside the wheel, so that uninstalling removes it."""

    def run(self) -> None:
        super().run()
        # An editable wheel drops the build folder, and holds only the install folder.
        if self.editable_mode:
            root = self.get_finalized_command("install").install_lib
        else:
            root = self.build_lib
        for path in HOOK:
            self.copy_file(path, str(Path(root, Path(path).name)))


setup(cmdclass={"build_py": BuildWithHook})
