"""Prepared videos go in, and batches of their cached arrays come out, on each rank."""
