"""Telling a cut-off file from a short one.

OpenCV reads a truncated file as a shorter video, and a declared frame count proves nothing. The
containers also declare their size in bytes, or that of each packet, which does.
"""

import os
import re
from pathlib import Path
from typing import BinaryIO

TRUNCATED = "the file is truncated; copy or download it again"

MATROSKA = b"\x1a\x45\xdf\xa3"
ASF, ASF_FILE_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf11")
MPEG_PACK = b"\x00\x00\x01\xba"
MPEG_PACKET = re.compile(rb"\x00\x00\x01[\xbb-\xff](..)", re.DOTALL)
TAIL = 4096
QUICKTIME_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"sidx", b"meta")


def is_truncated(path: Path) -> bool:
    """Whether an AVI, MP4, MOV, MKV, WebM, WMV, MPEG, WebP or HEIC file ends before it says."""
    length = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(8)
        if head.startswith(b"RIFF"):
            size = int.from_bytes(head[4:], "little")
            declared = 0 if size == 0xFFFFFFFF else size + 8  # All ones: written as a stream.
        elif head.startswith(MATROSKA):
            declared = _matroska_end(file)
        elif head == ASF:
            properties = file.read(2**16).partition(ASF_FILE_PROPERTIES)[2]
            declared = int.from_bytes(properties[32:40], "little")
        elif head.startswith(MPEG_PACK):
            declared = _program_stream_end(file)
        elif packet := _transport_packet_size(head + file.read(1024)):
            declared = length + -length % packet
        else:
            declared = _quicktime_end(file)
    return declared > length


def ends_in_zeros(path: Path) -> bool:
    """As does an unfinished download, for which the whole size was set aside."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - TAIL))
        return not any(file.read())


def _quicktime_end(file: BinaryIO) -> int:
    end = file.seek(0)
    while (head := file.read(16))[4:8] in QUICKTIME_BOXES:
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:]) if size == 1 else size
        if size < 8:  # Zero: the box runs to the end of the file.
            break
        end += size
        file.seek(min(end, 2**40))
    return end


def _program_stream_end(file: BinaryIO) -> int:
    """Where the packets of the last pack end. A cut between two packets cannot be seen."""
    start = file.seek(max(0, file.seek(0, os.SEEK_END) - 2**17))
    tail = file.read()
    end = max(0, tail.rfind(MPEG_PACK))
    while packet := MPEG_PACKET.search(tail, end):
        end = packet.end() + int.from_bytes(packet[1])
    return start + end


def _transport_packet_size(head: bytes) -> int:
    """Zero unless it is a transport stream. A camcorder puts four more bytes before each packet."""
    sizes = (size for size in (188, 192) if head[size - 188 :: size].startswith(b"G" * 5))
    return next(sizes, 0)


def _matroska_end(file: BinaryIO) -> int:
    end = 0
    for _element in ("header", "segment"):
        file.seek(min(end + 4, 2**40))
        field = file.read(8)
        width = 9 - int.from_bytes(field[:1]).bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(field[:width]) & unknown
        if size == unknown:  # A live recording.
            return 0
        end += 4 + width + size
    return end
