"""What the commands put into other programs' folders: an add-on for each agent, and the service."""

from otel_overthink.install import opencode, pi

ADD_ONS = (pi.ADD_ON, opencode.ADD_ON)
