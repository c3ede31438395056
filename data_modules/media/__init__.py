"""Image and video files go in, and upright RGB frames come out."""
