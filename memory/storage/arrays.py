"""Reads NumPy's .npz files from storage."""

from zipfile import ZipFile

from numpy.lib.format import read_array
from numpy.typing import NDArray

from memory import storage


class DamagedArrays(Exception):
    pass


def read_arrays(key: str) -> dict[str, NDArray]:
    with storage.open_file(key) as file:
        try:
            with ZipFile(file) as npz:
                return {name.removesuffix(".npy"): _read(npz, name) for name in npz.namelist()}
        except Exception as error:  # One wrong byte can make zipfile, zlib or NumPy raise nearly anything.
            raise DamagedArrays(key) from error


def _read(npz: ZipFile, name: str) -> NDArray:
    with npz.open(name) as member:
        array = read_array(member)
        member.read()  # The checksum is compared only at the end, which a damaged header may keep NumPy from reaching.
    return array
