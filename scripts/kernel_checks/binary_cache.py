"""Checks the compiled programs that clquant keeps for a driver that has no cache."""

import tempfile
from pathlib import Path

from scripts.kernel_checks.compilers import Fault
from scripts.kernel_checks.drivers import Driver, selftest


def reuses_binaries(driver: Driver, build: Path) -> str:
    def files_after_selftest(folder: Path, *settings: str) -> dict[Path, int]:
        """A file that is written again gets a new time."""
        launcher = ("env", f"CLQ_KERNEL_CACHE_DIR={folder}", *settings, *driver.launcher)
        selftest(Driver(launcher, driver.platform), build, "matmul.register_tile", is_quick=True)
        return {path: path.stat().st_mtime_ns for path in folder.glob("*")}

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "not/yet/there")
        first = files_after_selftest(folder)
        if not first or files_after_selftest(folder) != first:
            raise Fault("a second run compiled again")
        damaged = min(first)
        whole = damaged.read_bytes()
        for content in (b"", whole[: len(whole) // 2], whole[:-1] + bytes([whole[-1] ^ 1])):
            damaged.write_bytes(content)
            files_after_selftest(folder)
            if damaged.read_bytes() == content:
                raise Fault("a damaged binary was not replaced")
        if len(files_after_selftest(folder, "CL_CONFIG_CPU_TARGET_ARCH=core-avx2")) <= len(first):
            raise Fault("a binary was reused for another processor")
        # No folder can be made under a file, and the self-test must pass all the same.
        files_after_selftest(damaged / "folder")
    return f"{len(first)} programs"
