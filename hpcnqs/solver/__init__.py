"""The physics of a run: training in stages, measuring, and judging the result."""
