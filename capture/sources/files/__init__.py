"""Videos and folders of photos."""
