"""Files on disk: atomic writes, locks, hashes, CSV and downloads. Nothing here imports torch."""
