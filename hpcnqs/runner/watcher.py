"""Where a run sends its progress. This one stays silent."""


class Watcher:
    def say(self, text: str) -> None:
        """A line worth keeping."""

    def progress(self, task: str, done: int, total: int, seconds_left: float, detail: str) -> None:
        """`seconds_left` is NaN until there is something to judge by."""
