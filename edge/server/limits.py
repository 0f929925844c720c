"""What the box refuses, and how long it waits. docs/security.md states these."""

OFFER_BYTES = 64_000
HELD_FRAME_BYTES = 2_000_000
UPLOAD_BYTES = 8_000_000_000
UPLOAD_FILES = 3000
UPLOAD_VIDEOS = 20
UPLOAD_FRAMES = 108_000  # as long as a live scan, at 60 frames a second
UPLOADS_AT_ONCE = 2
SCAN_SECONDS = 1800.0
WAITING_JOBS = 8  # uploads and refinements, behind the one scan that is being worked on
WAITING_EXPORTS = 8
DOWNLOAD_ADDRESSES = 64
CRASHES = 3  # of the server during one piece of work, which is then not taken up again
VIEWERS = 32
FREE_DISK_BYTES = 200_000_000

VIDEO_BITRATE = 6e6  # that a phone is told to start at
PREVIEW_BITRATE = 2e6

NO_VIDEO_SECONDS = 5.0  # then the page and the log name the likely cause
TAKEOVER_SECONDS = 10.0  # without video; then a new scan may take this one's place
ABANDONED_SECONDS = 60.0  # without video; then the scan is finished with what it has
HOLDING_SECONDS = 180.0  # the same, for a sender that holds its frames during a cut
STALLED_SECONDS = 60.0  # a viewer that takes nothing, or an upload that gives nothing, is then cut off
IDLE_SECONDS = 30.0  # a connection that sends no request is then closed
DOWNLOAD_SECONDS = 300.0  # for which a download's address holds
WAKING_SECONDS = 5.0  # a silent child process is then told to continue, in case it was stopped
HUNG_SECONDS = 1800.0  # a silent worker or export is then killed
ADDRESS_CHECK_SECONDS = 10.0
SAVING_SECONDS = 20.0  # a worker that was told to stop is then killed
