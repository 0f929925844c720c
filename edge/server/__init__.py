"""The HTTP and WebRTC server."""
