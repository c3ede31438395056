"""Scores and histories go in, and Matplotlib figures in one style come out."""
