"""The box: pipeline, scan store, server and command line."""
