"""A wall clock for the service that a test can set, by libfaketime."""

from pathlib import Path


class Clock:
    def __init__(self, directory, setting="+0"):
        self._file = directory / "faketime"
        self.set(setting)
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }

    def set(self, setting):
        """Such as `+25h`."""
        draft = self._file.with_suffix(".new")
        draft.write_text(setting)
        draft.replace(self._file)
