"""Runs the model on MPI ranks: transport, protocol, event loop, checkpoints and jobs."""
