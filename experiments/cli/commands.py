"""One function per subcommand. Heavy imports are deferred until the options are validated."""

from argparse import Namespace
from pathlib import Path

from blender.config import PRESETS as RENDER_PRESETS
from blender.config import RecordingConfig, RenderConfig
from datamodules.errors import InputError
from datamodules.io.storage import get_cache_directory
from experiments.artifacts.derived_configs import resolve_student_config
from experiments.artifacts.run_directory import RunDirectory
from experiments.cli.cache import prune_cache, show_cache
from experiments.cli.options import get_config_overrides
from experiments.cli.process_setup import start_parent_watchdog
from experiments.config.particles import ParticleConfig
from experiments.config.resolve import build_config, expand_path, resolve_config
from experiments.config.schema import MOVABLE_INPUTS, RunConfig
from experiments.console import create_console
from experiments.extras import require_extra

EXIT_DRIFT = 3
EXPORT_PRECISIONS = ("32", "int8")


def run_adapt_command(arguments: Namespace) -> None:
    config = resolve_config(get_config_overrides(arguments, RunConfig), arguments.config)
    _run_training(config, arguments)


def run_distill_command(arguments: Namespace) -> None:
    config = resolve_student_config(arguments.run, get_config_overrides(arguments, RunConfig))
    _run_training(config, arguments)


def run_update_command(arguments: Namespace) -> None:
    from experiments.artifacts.kept_answers import prepare_update

    options, output = get_config_overrides(arguments, RunConfig), expand_path(arguments.out)
    config = prepare_update(arguments.run, options, RunDirectory(output))
    from experiments.runner.launch import launch_run

    launch_run(config, output, create_console())


def run_import_command(arguments: Namespace) -> None:
    from experiments.runner.import_checkpoint import resolve_import_config

    options, run = get_config_overrides(arguments, RunConfig), RunDirectory(arguments.out)
    _run_training(resolve_import_config(arguments.file, options, run), arguments)


def _run_training(config: RunConfig, arguments: Namespace) -> None:
    from experiments.reporting.summary import format_result_summary
    from experiments.runner.adapt import is_rank_zero, run_adaptation

    if not is_rank_zero():
        start_parent_watchdog()
    run = RunDirectory(expand_path(arguments.out))
    console = create_console(quiet=not is_rank_zero())
    run_adaptation(config, run.path, console)
    if is_rank_zero():
        console.print(format_result_summary(run))


def run_predict_command(arguments: Namespace) -> int:
    if not arguments.run.is_file():
        RunDirectory(arguments.run).require_finished()
    _validate_output_file(arguments.out, "--out", ".csv")
    if arguments.summary:
        _validate_output_file(arguments.summary, "--summary", ".json")
    from experiments.deploy.predict import Predictor
    from experiments.deploy.predictions_csv import NO_REFERENCE_MESSAGE, write_predictions

    predictor = Predictor(arguments.run, arguments.precision, arguments.accelerator)
    if arguments.fail_on_drift and predictor.backend.drift_reference is None:
        raise InputError(f"--fail-on-drift cannot work. {NO_REFERENCE_MESSAGE}")
    summary = write_predictions(
        predictor,
        arguments.paths,
        arguments.out,
        with_probabilities=arguments.probabilities,
        summary_file=arguments.summary,
    )
    return EXIT_DRIFT if arguments.fail_on_drift and summary.drift.detected else 0


def run_export_command(arguments: Namespace) -> None:
    export_run(arguments.run, arguments.out, arguments.precision)
    create_console().print(f"The model is in {arguments.out}")


def export_run(run: Path, file: Path, precision: str) -> None:
    require_extra("onnx", "Exporting")
    RunDirectory(run).require_finished()
    _validate_output_file(file, "--out", ".onnx")
    if precision not in EXPORT_PRECISIONS:
        raise InputError(f"precision cannot be {precision!r}. Choose from {EXPORT_PRECISIONS}.")
    from experiments.deploy.export import export_onnx

    export_onnx(RunDirectory(run), file, precision)


def run_export_labels_command(arguments: Namespace) -> None:
    from experiments.interchange.command import export_labels

    _relocate_inputs(RunDirectory(expand_path(arguments.run)), arguments)
    message = export_labels(arguments.run, arguments.format, arguments.out, arguments.copy)
    create_console().print(message)


def _validate_output_file(path: Path, flag: str, suffix: str) -> None:
    if path.suffix.casefold() != suffix or path.is_dir():
        raise InputError(f"{flag} ({path}) must be a file name that ends in {suffix}.")
    if RunDirectory(path.parent).is_reserved_name(path.name):
        raise InputError(f"{flag} ({path}) is one of a run's own files. Use another name.")


def run_label_command(arguments: Namespace) -> None:
    from experiments.artifacts.lineage import find_latest_run
    from experiments.labelling.server import serve_page

    run = RunDirectory(expand_path(arguments.run))
    _relocate_inputs(find_latest_run(run), arguments)
    serve_page(run, arguments.port)


def _relocate_inputs(run: RunDirectory, arguments: Namespace) -> None:
    from experiments.artifacts.relocation import relocate_inputs

    if paths := {key: path for key in MOVABLE_INPUTS if (path := getattr(arguments, key))}:
        relocate_inputs(run, paths)


def run_audit_command(arguments: Namespace) -> None:
    from experiments.audit.command import run_audit
    from experiments.audit.procedure import AuditOptions

    _relocate_inputs(RunDirectory(expand_path(arguments.run)), arguments)
    options = AuditOptions(
        arguments.min_precision, arguments.confidence_level, arguments.class_name
    )
    create_console().print(run_audit(arguments.run, arguments.size, options))


def run_render_command(arguments: Namespace) -> None:
    overrides = get_config_overrides(arguments, RenderConfig)
    config = build_config(RenderConfig, RENDER_PRESETS[arguments.preset] | overrides)
    from blender.render import render_dataset

    console = create_console()
    count = render_dataset(arguments.out, config, get_cache_directory(), console, arguments.blender)
    console.print(f"Rendered {count:,} images. The set is in {arguments.out}")


def run_record_command(arguments: Namespace) -> None:
    config = build_config(RecordingConfig, get_config_overrides(arguments, RecordingConfig))
    from blender.recording import render_recording

    console = create_console()
    render_recording(arguments.out, config, get_cache_directory(), console.print, arguments.blender)
    console.print(f"The frames and truth.csv are in {arguments.out}")


def run_particles_command(arguments: Namespace) -> None:
    config = build_config(ParticleConfig, get_config_overrides(arguments, ParticleConfig))
    from experiments.particles.command import analyse_recording

    create_console().print(
        analyse_recording(arguments.frames, arguments.out, config, arguments.run)
    )


def run_crops_command(arguments: Namespace) -> None:
    from experiments.particles.crops import normalise_crops

    create_console().print(normalise_crops(arguments.crops, arguments.out))


def run_benchmark_command(arguments: Namespace) -> None:
    from experiments.benchmarks.sweep import RunSelection, plan_runs, run_sweep

    selection = RunSelection(arguments.variants, arguments.tasks, arguments.seeds)
    options = get_config_overrides(arguments, RunConfig)
    runs = plan_runs(arguments.benchmark, selection, options, arguments.out)
    run_sweep(runs, arguments.jobs)
    run_report_command(Namespace(runs=list(runs), out=arguments.out / "report"))


def run_report_command(arguments: Namespace) -> None:
    from experiments.reporting.comparison import write_comparison

    write_comparison(arguments.runs, arguments.out)


def run_leaderboard_command(arguments: Namespace) -> None:
    from experiments.benchmarks.leaderboard import run_leaderboard
    from experiments.benchmarks.sweep import RunSelection

    selection = RunSelection(arguments.variants, arguments.tasks, arguments.seeds)
    run_leaderboard(selection, get_config_overrides(arguments, RunConfig), arguments.out)


def run_cache_command(arguments: Namespace) -> None:
    if arguments.export_file or arguments.import_file:
        return _transfer_weights(arguments)
    if arguments.prune:
        prune_cache(arguments.older_than)
    show_cache()


def _transfer_weights(arguments: Namespace) -> None:
    from experiments.models.bundle import export_bundle, import_bundle, list_bundled_backbones

    if arguments.import_file:
        message = f"Imported {import_bundle(arguments.import_file)} files of weights."
    else:
        names = list_bundled_backbones([arguments.backbone])
        export_bundle(arguments.export_file, names)
        message = f"{arguments.export_file} has the weights of {', '.join(names)}."
    create_console().print(message)


def run_dashboard_command(arguments: Namespace) -> None:
    from experiments.reporting.dashboards import save_dashboards

    for method, url in save_dashboards(arguments.entity, arguments.project).items():
        create_console().print(f"{method}: {url}")
