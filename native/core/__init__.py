"""The contracts of genome kinds, evaluators and search loops, and the types that they share."""
