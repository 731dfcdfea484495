"""Parent selection from scores and errors, for any genome kind."""
