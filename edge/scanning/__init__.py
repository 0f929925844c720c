"""The pipeline that takes frames to a saved scan."""
