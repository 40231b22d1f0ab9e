"""Families whose oracle is one of Redis's modules. Each names it in `Family.module`."""
