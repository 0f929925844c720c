"""Work that the server has taken on: scans, their viewers, and downloads."""
