"""One run: its stages, its measurement, its checkpoints and its stopping."""
