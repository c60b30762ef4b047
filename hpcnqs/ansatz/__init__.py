"""Wave functions, one a file or folder. They know nothing of a model's name."""

from hpcnqs.ansatz.ansatz import Ansatz

__all__ = ["Ansatz"]
