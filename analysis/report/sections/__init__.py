"""The sections of a run's report, each with a `build_parts` function, and their shared axes."""
