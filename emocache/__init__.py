"""Extract features for emotion recognition once, then train from the cache."""

from emocache.home import disable_telemetry

disable_telemetry()
