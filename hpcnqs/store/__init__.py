"""Run folders and their HDF5 files."""
