"""The points of a sweep, and the task that each becomes in a folder."""
