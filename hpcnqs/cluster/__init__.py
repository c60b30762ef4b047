"""Campaigns: sweeps, site files and Slurm jobs. All of it runs on a login node."""
