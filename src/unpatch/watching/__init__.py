"""Live cameras and their alerts. Needs the extra `[video]`."""

from unpatch.watching.alerts import Alert, Receiver
from unpatch.watching.cameras import Camera
from unpatch.watching.config import Config, read_config
from unpatch.watching.receivers import Mqtt, Webhook
from unpatch.watching.snapshots import Snapshots
from unpatch.watching.watcher import Watched, watch

__all__ = ["Alert", "Camera", "Config", "Mqtt", "Receiver", "Snapshots", "Watched", "Webhook", "read_config", "watch"]
