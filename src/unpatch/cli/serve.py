from typing import Annotated

from typer import Option

from unpatch import defaults
from unpatch.cli import shell


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="With 0 a free one is chosen, and logged.")] = defaults.PORT,
    host: Annotated[str, Option(help="Any but loopback needs a token.")] = defaults.HOST,
    token: Annotated[str | None, Option(help="What callers must bear. Safer from the environment.")] = None,
    max_body_mb: Annotated[float, Option(help="Larger bodies are refused.")] = defaults.MAX_BODY_MB,
    max_megapixels: shell.MaxMegapixels = defaults.SERVED_MAX_PIXELS / 1e6,
    max_frames: shell.MaxFrames = defaults.SERVED_MAX_FRAMES,
    queue: Annotated[int, Option(min=0, help="How many pictures may wait for a core.")] = defaults.QUEUE,
    timeout: Annotated[float, Option(help="Seconds from a request's first byte to its answer.")] = defaults.TIMEOUT,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = defaults.SCAN_DEVICE,
) -> None:
    """Scan and clean pictures that are posted over HTTP.

    Each option can also come from the environment: --max-body-mb from UNPATCH_MAX_BODY_MB.
    """
    from unpatch import service

    settings = service.Settings(token, max_body_mb, queue, timeout)
    scanner = shell.load_scanner(model, false_alarm_rate, threads, device, max_megapixels, max_frames)
    shell.one_thread_for_opencv()
    service.serve(port, host, scanner, settings)
