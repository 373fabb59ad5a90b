"""What the commands put into other programs' folders: an add-on for each agent, and the service."""

from otel_overthink.install import pi

ADD_ONS = (pi.ADD_ON,)
