"""Networks that several methods share. Images go in and features come out, in plain torch."""
