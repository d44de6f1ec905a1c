from typing import Annotated

from typer import Option

from unpatch.cli import shell


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="With 0 a free one is chosen, and logged.")] = 8000,
    host: Annotated[str, Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[str | None, Option(help="What callers must bear. Safer from the environment.")] = None,
    max_body_mb: Annotated[float, Option(help="Larger bodies are refused.")] = 32,
    max_megapixels: shell.MaxMegapixels = 64,
    max_frames: shell.MaxFrames = 200,
    queue: Annotated[int, Option(min=0, help="How many pictures may wait for a core.")] = 16,
    timeout: Annotated[float, Option(help="Seconds from a request's first byte to its answer.")] = 30,
    model: shell.Model = None,
    false_alarm_rate: shell.FalseAlarmRate = None,
    threads: shell.Threads = None,
    device: shell.ScanDevice = "cpu",
) -> None:
    """Scan and clean pictures that are posted over HTTP.

    Each option can also come from the environment: --max-body-mb from UNPATCH_MAX_BODY_MB.
    """
    from unpatch import service
    from unpatch.detector import Scanner

    settings = service.Settings(token, max_body_mb, queue, timeout)
    scanner = Scanner(model, false_alarm_rate, threads, device, round(max_megapixels * 1e6), max_frames)
    shell.one_thread_for_opencv()
    service.serve(port, host, scanner, settings)
