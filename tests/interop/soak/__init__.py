"""The workload of test_soak.py: every feature at once, from several clients."""
