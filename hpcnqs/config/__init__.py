"""From a TOML file to a complete, checked description of one calculation."""

from hpcnqs.config.read import Request, read
from hpcnqs.config.resolve import resolve
from hpcnqs.config.schema import Config

__all__ = ["Config", "Request", "read", "resolve"]
