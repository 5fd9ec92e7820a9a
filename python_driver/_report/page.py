"""A report as one HTML page, which has no script and loads nothing."""

from importlib import resources

from . import charts, columns, metric_charts
from .types import Report


def as_html(report: Report) -> str:
    import jinja2  # Every other command would pay for the import.

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(resources.files(__package__).joinpath("page.html.j2").read_text("utf-8"))
    return template.render(
        report=report,
        title=columns.title(report),
        setting=columns.setting(report),
        program=columns.program(report),
        columns=columns.columns(report),
        scatters=metric_charts.against_parameters(report),
        curves=metric_charts.curves(report),
        times=charts.times(report),
        peaks=charts.peaks(report),
        memory=charts.memory_over_time(report),
        legend=columns.legend(report),
    )
