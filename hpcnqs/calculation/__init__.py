"""One whole calculation: its config with every default filled in, its checks and its cost."""
