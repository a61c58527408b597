"""Disks that can really be filled. Each is a tmpfs in a temporary folder, where the machine allows mounting one."""

import errno
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

MB = 2**20
SIZE = 4096 * MB
# Room for what is written between measuring a disk and shrinking it.
MARGIN = 64 * MB


class Disk:
    """If it cannot be mounted, it is a plain folder that is never filled."""

    def __enter__(self):
        self.path = Path(tempfile.mkdtemp(prefix="crewkeep-disk-"))
        # PostgreSQL runs as another user.
        self.path.chmod(0o755)
        self.is_mounted = False
        with suppress(OSError, subprocess.CalledProcessError):
            self._mount("-t", "tmpfs", "-o", f"size={SIZE},mode=755", "tmpfs")
            self.is_mounted = True
        return self

    def __exit__(self, *_):
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def full(self):
        """A tmpfs lives in memory, so it is shrunk first, and only the rest is filled with ballast."""
        assert self.is_mounted, "That would fill the machine's own disk."
        ballast = self.path / "ballast"
        self._resize(shutil.disk_usage(self.path).used + MARGIN)
        try:
            write_until_full(ballast)
            yield
        finally:
            ballast.unlink()
            self._resize(SIZE)

    def _resize(self, size):
        self._mount("-o", f"remount,size={size}")

    def _mount(self, *arguments):
        subprocess.run(["mount", *arguments, self.path], check=True, capture_output=True)


def write_until_full(path):
    with path.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(MB))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
