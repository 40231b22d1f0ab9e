"""One module per command family, each defining `family`. All are found without being listed."""
