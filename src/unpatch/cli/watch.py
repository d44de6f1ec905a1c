import json
import logging
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unpatch.cli import shell

if TYPE_CHECKING:
    from unpatch.watching import Alert, Config, Receiver


def watch(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Stream URLs, or a TOML file of cameras.")],
    rate: Annotated[float | None, Option(help="Frames to scan each second, at every camera. 5 by default.")] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Also post each alert here.")] = None,
    mqtt: Annotated[str | None, Option(metavar="URL", help="Also publish each alert: mqtt://HOST/PREFIX.")] = None,
    snapshots: Annotated[Path, Option(metavar="DIR", help="For each event's best frame.")] = Path("unpatch-snapshots"),
    snapshots_mb: Annotated[float, Option(help="Past this the oldest are deleted. With 0 none is saved.")] = 500,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = "cpu",
) -> None:
    """Watch live cameras, and print a JSON line when a patch or a camera's fault starts or ends.

    Runs until Ctrl-C or SIGTERM, and then exits with 0, or with 2 if a receiver missed alerts. Each option can also
    come from the environment: --webhook from UNPATCH_WEBHOOK.
    """
    from unpatch import watching
    from unpatch.detector import Scanner

    config = _config(sources)
    cameras = [camera if rate is None else replace(camera, rate=rate) for camera in config.cameras]
    scanner = Scanner(model, false_alarm_rate, threads, device)
    shell.one_thread_for_opencv()
    logging.basicConfig(format="unpatch: %(message)s")
    stop = threading.Event()

    def print_alert(alert: "Alert") -> None:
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


def _config(sources: list[str]) -> "Config":
    from unpatch.errors import UnpatchError
    from unpatch.media.addresses import as_stream, is_url, with_streams_named
    from unpatch.watching import Camera, Config, read_config

    if all(map(is_url, sources)):
        return Config(
            [Camera(f"{stream}", stream) for stream in map(as_stream, with_streams_named(dict.fromkeys(sources)))]
        )
    if len(sources) > 1 or not sources[0].lower().endswith(".toml"):
        raise UnpatchError("give stream URLs, or one file whose name ends in .toml; `unpatch scan` reads video files")
    return read_config(sources[0])
