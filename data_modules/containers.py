"""Telling a cut-off video from a short one.

OpenCV reads a truncated file as a shorter video, and a declared frame count proves nothing. The
containers also declare their size in bytes, which does.
"""

from pathlib import Path
from typing import BinaryIO

MATROSKA = b"\x1a\x45\xdf\xa3"
ASF, ASF_FILE_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf11")
TAIL = 4096
QUICKTIME_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"sidx")


def is_truncated(path: Path) -> bool:
    """Whether an AVI, MP4, MOV, MKV, WebM or WMV file ends before its headers say it does."""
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
        else:
            declared = _quicktime_end(file)
    return declared > path.stat().st_size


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
