"""The text of `--help`: flags by their panels, each with what follows it and no Python type."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


def _write_parameters(command: TyperCommand | TyperGroup, context: Any, formatter: Any) -> None:
    panels: dict[str, list[tuple[str, str]]] = {}
    for parameter in command.get_params(context):
        _, text = parameter.get_help_record(context) or ("", "")
        if parameter.param_type_name == "argument":
            panel, usage = "Arguments", parameter.metavar or ""
        else:
            panel = getattr(parameter, "rich_help_panel", None) or "Options"
            names = ", ".join([*parameter.opts, *parameter.secondary_opts])
            usage = f"{names} {parameter.metavar or ''}".strip()
        panels.setdefault(panel, []).append((usage, text))
    for panel, rows in panels.items():
        with formatter.section(panel):
            formatter.write_dl(rows, col_max=22)


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [p for p in self.params if p.param_type_name == "argument"]
        return [
            "[OPTIONS]",
            *(f"{p.metavar}" if p.required else f"[{p.metavar}]" for p in arguments),
        ]


class Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.help or "") for name, each in self.commands.items()])
