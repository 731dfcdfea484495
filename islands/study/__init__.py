"""Studies: conditions × replicates, their directory, and the scheduling of their runs on ranks."""
