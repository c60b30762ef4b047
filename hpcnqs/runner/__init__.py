"""Runs, saves, stops and resumes a piece of work. It knows no physics."""
