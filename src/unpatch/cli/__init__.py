"""The `unpatch` command. Each command imports its libraries when it runs, so that `--help` answers at once."""

import typer

from unpatch.cli import attack, audit, benchmark, calibrate, clean, dataset, demo, evaluate, reproduce, scan, train
from unpatch.cli.shell import as_command

app = typer.Typer(
    help="Find adversarial patches in pictures and video, and remove them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    demo.demo,
    scan.scan,
    clean.clean,
    evaluate.evaluate,
    calibrate.calibrate,
    train.train,
    train.train_denoiser,
    audit.audit,
    attack.attack,
    dataset.dataset,
    benchmark.benchmark,
    reproduce.reproduce,
):
    app.command()(as_command(command))


def main() -> None:
    app(prog_name="unpatch", windows_expand_args=False)
