"""Cached uint8 arrays go in, and the float tensors that a model reads come out, on its device."""
