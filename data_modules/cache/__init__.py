"""Records go in, and their crops, segments and features come out, each computed once."""
