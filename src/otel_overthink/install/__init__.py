"""What the commands put into other programs' folders: the Pi extension, and the service."""
