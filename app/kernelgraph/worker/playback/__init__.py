"""Evaluation for the editor: playing, seeking and checkpoints."""
