"""Lets other jobs add their ranks to a live run, through files in the run directory.

The primary job writes the run. A joined job runs additional islands for it, and may leave or fail.
"""
