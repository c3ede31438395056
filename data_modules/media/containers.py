"""Telling a cut-off file from a short one, where FFmpeg reads both without complaint."""

import io
import re
from pathlib import Path
from typing import BinaryIO

Source = Path | bytes
"""A file, or its content."""

TRUNCATED = "the file is truncated; copy or download it again"

MATROSKA, MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
ASF, ASF_FILE_PROPERTIES = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("a1dcab8c47a9cf11")
MPEG_PACK, MPEG_PACKET = b"\0\0\1\xba", re.compile(rb"\x00\x00\x01[\xbb-\xff](..)", re.DOTALL)
QUICKTIME_BOXES = b"ftyp,moov,mdat,moof,free,wide,skip,sidx,meta,jP  ,jp2h,jp2c".split(b",")


def open_source(source: Source) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def is_truncated(source: Source) -> bool:
    """Whether the file has fewer bytes than it declares. A declared frame count proves nothing."""
    with open_source(source) as file:
        length = file.seek(0, io.SEEK_END)
        file.seek(0)
        head = file.read(2**16)
        if head.startswith(b"RIFF"):  # All ones: written as a stream.
            return length < int.from_bytes(head[4:8], "little") + 8 < 0xFFFFFFFF
        if head.startswith(ASF):
            return length < int.from_bytes(head.partition(ASF_FILE_PROPERTIES)[2][32:40], "little")
        if head.startswith(MATROSKA):
            return length < _matroska_end(head)
        if head.startswith(MPEG_PACK):
            return _ends_inside_a_packet(_tail(source, 2**17))
        if head.startswith(b"GIF8"):  # Its last block is a semicolon.
            return b";" not in _tail(source, 4096).rstrip(b"\0")[-3:]
        for packet in (188, 192):  # A transport stream. Camcorders add four bytes to each packet.
            if head[packet - 188 :: packet].startswith(b"G" * 5):
                return length % packet > 0
        return length < _quicktime_end(file)


def ends_in_zeros(source: Source) -> bool:
    """As does an unfinished download, for which the whole size was set aside."""
    return _tail(source, 4096) == bytes(4096)


def _tail(source: Source, size: int) -> bytes:
    with open_source(source) as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - size))
        return file.read()


def _ends_inside_a_packet(tail: bytes) -> bool:
    end = max(0, tail.rfind(MPEG_PACK))
    while packet := MPEG_PACKET.search(tail, end):
        end = packet.end() + int.from_bytes(packet[1])
    return end > len(tail)


def _quicktime_end(file: BinaryIO) -> int:
    """MP4, HEIC, AVIF and JPEG 2000 are made of the same boxes."""
    end = file.seek(0)
    while (head := file.read(16))[4:8] in QUICKTIME_BOXES:
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:]) if size == 1 else size
        if size < 8:  # Zero: the box runs to the end of the file.
            break
        end += size
        file.seek(min(end, 2**40))
    return end


def _matroska_end(head: bytes) -> int:
    start = head.find(MATROSKA_SEGMENT) + 4
    width = 9 - int.from_bytes(head[start : start + 1]).bit_length()
    unknown = 2 ** (7 * width) - 1  # What a live recording declares.
    size = int.from_bytes(head[start : start + width]) & unknown
    return 0 if size == unknown else start + width + size
