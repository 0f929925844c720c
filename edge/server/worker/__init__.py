"""The process that reconstructs, and the server's handle on it."""
