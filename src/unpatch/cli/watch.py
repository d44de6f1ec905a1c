import json
import logging
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unpatch import defaults
from unpatch.cli import shell

if TYPE_CHECKING:
    from unpatch.watching import Alert, Receiver


def watch(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Stream URLs, or a TOML file of cameras.")],
    rate: Annotated[
        float | None, Option(help=f"Frames to scan each second, at every camera. {defaults.CAMERA_RATE} by default.")
    ] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Also post each alert here.")] = None,
    mqtt: Annotated[str | None, Option(metavar="URL", help="Also publish each alert: mqtt://HOST/PREFIX.")] = None,
    snapshots: Annotated[Path, Option(metavar="DIR", help="For each event's best frame.")] = defaults.SNAPSHOTS,
    snapshots_mb: Annotated[
        float, Option(help="Past this the oldest are deleted. With 0 none is saved.")
    ] = defaults.SNAPSHOTS_MB,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = defaults.SCAN_DEVICE,
) -> None:
    """Watch live cameras, and print a JSON line when a patch or a camera's fault starts or ends.

    Runs until Ctrl-C or SIGTERM, and then exits with 0, or with 2 if a receiver missed alerts. Each option can also
    come from the environment: --webhook from UNPATCH_WEBHOOK.
    """
    from unpatch import watching

    config = watching.config.config_for(sources)
    cameras = [camera if rate is None else replace(camera, rate=rate) for camera in config.cameras]
    scanner = shell.load_scanner(model, false_alarm_rate, threads, device)
    shell.one_thread_for_opencv()
    logging.basicConfig(format="unpatch: %(message)s")
    stop = threading.Event()

    def print_alert(alert: Alert) -> None:
        try:
            print(json.dumps(alert), flush=True)
        except BrokenPipeError:  # As with `| head`.
            stop.set()

    with ExitStack() as stack:
        receivers: list[Receiver] = [print_alert]
        if webhook := webhook or config.webhook:
            receivers.append(watching.Webhook(webhook))
        if mqtt := mqtt or config.mqtt:
            receivers.append(stack.enter_context(closing(watching.Mqtt(mqtt))))
        folder = watching.Snapshots(snapshots, snapshots_mb) if snapshots_mb else None
        shell.say(f"Watching {', '.join(camera.name for camera in cameras)}")
        watched = watching.watch(cameras, receivers, scanner, folder, stop)
    shell.say(f"{watched.frames.total()} frames scanned")
    raise Exit(shell.FAILED if watched.undelivered else 0)
