"""Program trees: memory layout, variation operators and interpreters."""
