"""The native half of the critter genome kind: layout, variation and the world simulation."""
