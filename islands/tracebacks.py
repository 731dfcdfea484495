"""Summarises error messages, which may contain a traceback and advice."""

import re


def find_error_line(message: str) -> str:
    """Return the first exception line of a traceback, or else the first line of `message`."""
    # Frames are indented, and the exception that ends them is not.
    match = re.search(r"(?m)^  File .*\n(?:[ \t].*\n)*(\S.*)", message)
    return match[1] if match else message.strip().partition("\n")[0]
