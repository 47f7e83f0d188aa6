"""`tenure simulate`: placing, draining and scaling."""
