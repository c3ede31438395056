"""Settings go in, and a run folder comes out: running, resuming and scoring experiments."""
