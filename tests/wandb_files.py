"""wandb has no public reader for offline runs."""

import json
import struct

from wandb.proto.wandb_internal_pb2 import Record


def read_wandb_rows(run):
    """An offline run's history. Its file is a LevelDB log of protobuf records."""
    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    contents, offset, record, rows = file.read_bytes(), 7, b"", []
    while offset < len(contents):
        if (remaining := -offset % 32768) < 7:
            offset += remaining
        _, length, kind = struct.unpack_from("<IHB", contents, offset)
        record, offset = record + contents[offset + 7 : offset + 7 + length], offset + 7 + length
        if kind in (1, 4):  # A whole record, or its last piece.
            items = Record.FromString(record).history.item
            rows.append({i.key or i.nested_key[0]: json.loads(i.value_json) for i in items})
            record = b""
    return [row for row in rows if row]
