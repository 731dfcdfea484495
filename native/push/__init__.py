"""The native half of the Push genome kind: the interpreter, variation, evaluators and meta-GP."""
