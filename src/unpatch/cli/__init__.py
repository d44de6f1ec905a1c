"""The `unpatch` command. Each command imports its libraries when it runs, so that `--help` answers at once."""

from typing import Annotated

import typer

from unpatch.cli import (
    attack,
    audit,
    benchmark,
    calibrate,
    clean,
    dataset,
    demo,
    evaluate,
    reproduce,
    scan,
    serve,
    teach,
    train,
    watch,
)
from unpatch.cli.shell import as_command

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"unpatch {version('unpatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find adversarial patches in pictures and video, and remove them."""


_DEPLOYED = (serve.serve, watch.watch)  # Containers give settings through the environment.
for command in (
    demo.demo,
    scan.scan,
    clean.clean,
    clean.annotate,
    *_DEPLOYED,
    evaluate.evaluate,
    calibrate.calibrate,
    teach.teach,
    train.train,
    train.train_denoiser,
    audit.audit,
    attack.attack,
    dataset.dataset,
    benchmark.benchmark,
    reproduce.reproduce,
):
    settings = {"auto_envvar_prefix": "UNPATCH"} if command in _DEPLOYED else {}
    app.command(context_settings=settings)(as_command(command))


def main() -> None:
    app(prog_name="unpatch", windows_expand_args=False)
