"""Reading a config file, and finding the classes that it names."""

from hpcnqs.config.read import Request, read

__all__ = ["Request", "read"]
