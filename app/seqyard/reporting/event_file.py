"""One series of TensorBoard events, which a resumed run continues without doubling back."""

import struct
import time
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

# A record is its length, that length's checksum, an event, and the event's checksum.
_HEADER, _FOOTER = struct.Struct("<QI"), 4


class EventFile:
    """Continues the series in `folder` after `step`. It writes at once, so a kill loses nothing."""

    def __init__(self, folder: Path, step: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = list(folder.glob("events.out.tfevents.*"))
        for file in earlier:
            _cut_after(file, step)
        # TensorBoard reads the files in order of name.
        name = f"events.out.tfevents.{time.time():.0f}.seqyard.{len(earlier):06d}"
        self._writer = RecordWriter((folder / name).open("wb"))
        self._write(file_version="brain.Event:2")
        # A TensorBoard that is open has read the later steps already. This tells it to drop them.
        self._write(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, summary: Any) -> None:
        self._write(step=step, summary=summary)

    def close(self) -> None:
        self._writer.close()

    def _write(self, **fields: Any) -> None:
        self._writer.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._writer.flush()


def _cut_after(path: Path, step: int) -> None:
    """Ends the file before its first summary of a later step, or before a record that is not whole."""
    with path.open("rb+") as file:
        end, size = 0, path.stat().st_size
        while end + _HEADER.size <= size:
            length = _HEADER.unpack(file.read(_HEADER.size))[0]
            if file.tell() + length + _FOOTER > size:
                break
            try:
                event = Event.FromString(file.read(length + _FOOTER)[:length])
            except DecodeError:
                break
            if event.HasField("summary") and event.step > step:
                break
            end = file.tell()
        file.truncate(end)
