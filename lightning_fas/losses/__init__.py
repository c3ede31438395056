"""The losses that several methods share. Each is a pure function of a whole batch."""
