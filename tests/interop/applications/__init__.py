"""Programs built on stock job queues. Each notes its runs in a file, out of the server's reach."""
