"""Giving the memory that a large request took back to the system."""

import asyncio
import ctypes
import platform

_SECONDS = 1  # Trimming after each request would slow a steady stream of them.


class Trimmer:
    """glibc keeps freed memory until it is asked to trim. Other C libraries have no such call."""

    def __init__(self) -> None:
        self._glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
        self._is_due = False

    def trim_soon(self) -> None:
        if self._glibc and not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_later(_SECONDS, self._trim, self._glibc)

    def _trim(self, glibc: ctypes.CDLL) -> None:
        self._is_due = False
        glibc.malloc_trim(0)
