"""What a run leaves on disk: its folder, its model file, and what they depend on."""
