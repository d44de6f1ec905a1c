from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unpatch.cli import shell
from unpatch.errors import UnpatchError, needs_extra


def benchmark(
    photos: Annotated[Path, Argument(help="A folder of clean photos, or one that `unpatch dataset` wrote.")],
    out: shell.OutFolder,
    method: Annotated[
        list[str] | None,
        Option(
            help="ENCODER+CLASSIFIER such as vit+sgd, finetune-mobilenetv2, windows, shipped, a detector file or "
            "module:factory. Repeatable. By default the paper's ten pairs and ours."
        ),
    ] = None,
    train_patch: Annotated[list[str] | None, Option(help="Train on this patch only, by name. Repeatable.")] = None,
    save: Annotated[bool, Option("--save", help="Save each pair, for each --train-patch, as a detector file.")] = False,
    patches: shell.Patches = None,
    clean: shell.CleanCount = 2000,
    patched: shell.PatchedCount = 2000,
    seed: shell.Seed = 0,
    cache: shell.Cache = None,
    device: shell.Device = "auto",
    precision: shell.Precision = "float32",
    ray: shell.Ray = None,
) -> None:
    """Run the paper's detection benchmark: seen and unseen patches, with and without noise."""
    from unpatch.report.study import write_parts, write_study
    from unpatch.storage.tables import write_table
    from unpatch.threats import PatchDataset, SavedDataset, load_patches
    from unpatch.threats.dataset_files import MANIFEST

    if save and not train_patch:
        raise UnpatchError("--save needs --train-patch, such as patch4: each file is as large as its encoder")
    with needs_extra("lab"), shell.progress_display() as progress, shell.cluster_at(ray) as cluster:
        from unpatch.benchmark import FeatureCache, make_methods, run_benchmark, save_pairs, summary
        from unpatch.benchmark.methods import OURS, PAPER_PAIRS
        from unpatch.benchmark.protocol import MEAN, SETTINGS

        features = FeatureCache(cache or out / "cache", device, precision, progress, cluster)
        is_saved = (photos / MANIFEST).is_file()
        dataset = (
            SavedDataset(photos)
            if is_saved
            else PatchDataset(photos, load_patches(patches), clean, patched, seed, progress=progress)
        )
        methods = make_methods(method or PAPER_PAIRS + OURS, features, seed)
        results = run_benchmark(dataset, methods, out, photos.resolve().name, train_patch, progress)
        table = summary.Results(results)
        parts = [
            summary.method_plot("accuracy", "Accuracy", table, table.methods, SETTINGS),
            *summary.summary_tables(table, {name: name for name in table.methods}),
        ]
        write_table(out / "results.csv", map(asdict, results))
        write_parts(out, parts)
        write_study(out / "report.html", "Detection benchmark", [f"{results[0].n:,} test photos."], parts)
        for path in save_pairs(dataset, methods, train_patch or [], out / "detectors") if save else []:
            shell.say(f"Detector: {path}")
    means = [result for result in results if (result.train_patch, result.metric) == (MEAN, "accuracy")]
    shell.print_records(
        [{"method": r.method, "setting": r.setting, "accuracy": r.value, "low": r.low, "high": r.high} for r in means]
    )
    shell.say(f"Report: {out / 'report.html'}")
