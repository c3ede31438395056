"""From files to batches: dataset readers, the cache of decoded media, and the DataModule."""

import os

# Each library reads these once, at import. Nothing phones home, and OpenCV's complaints about a
# video that it cannot write are replaced by our own.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
