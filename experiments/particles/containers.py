"""Whether a video file is cut short. Its stated frame count cannot tell, being only an estimate."""

import struct
from pathlib import Path
from typing import BinaryIO

MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
PROGRAM_STREAM_MAGIC = b"\0\0\1\xba"
VIDEO_PACKET_START = b"\0\0\1\xe0"
MAX_PACKET_BYTES = 2**17


def is_truncated(file: Path) -> bool:
    """Compare the file's size with the sizes that its container declares."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        header = stream.read(400)
        if header[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
            return _find_last_box_end(stream, size) > size
        if header.startswith(b"RIFF"):
            return struct.unpack("<I", header[4:8])[0] + 8 > size
        if header.startswith(MATROSKA_MAGIC) and MATROSKA_SEGMENT in header:
            offset = header.index(MATROSKA_SEGMENT) + 4
            length = 9 - header[offset].bit_length()
            unknown = 2 ** (7 * length) - 1
            declared = int.from_bytes(header[offset : offset + length]) & unknown
            return declared != unknown and offset + length + declared > size
        if header.startswith(PROGRAM_STREAM_MAGIC):
            stream.seek(max(size - MAX_PACKET_BYTES, 0))
            packet = stream.read().rpartition(VIDEO_PACKET_START)[2]
            return int.from_bytes(packet[:2]) + 2 > len(packet)
    for offset, packet_size in ((0, 188), (4, 192)):  # A transport stream.
        if header[offset::packet_size][:2] == b"GG":
            return size % packet_size > 0
    return False


def _find_last_box_end(stream: BinaryIO, size: int) -> int:
    offset = 0
    while offset + 16 <= size:
        stream.seek(offset)
        length, name, long_length = struct.unpack(">I4sQ", stream.read(16))
        length = long_length if length == 1 else length
        if length < 8 or not name.isalnum():  # It extends to the end, or is a camera's trailer.
            break
        offset += length
    return offset
