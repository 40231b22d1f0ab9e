"""Server processes and a client that keeps wire types apart."""
