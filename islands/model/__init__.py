"""Islands and the Ooopse: deterministic state machines that use no clock, MPI or files."""

# Increment this when a change to islands or the Ooopse alters what every run computes. Genome
# kinds, problems and schemes each have a `version` of their own.
ENGINE_VERSION = 1
