"""Lay out a command's --help: its arguments, its common flags, and then the others by what they are for."""

import click

from optstat.cli.flags.declaring import DescribedArgument

_COMMON = "Common options"
# A flag that is in no section here counts as a common one.
_SECTIONS = {
    "Choosing rows": "--table --metric --match --by --samples",
    "Comparing": "--base --rank --min-effect --weight --no-renames --pair --ignore-registers --trust",
    "Failing on a regression": "--max-total --max-each --max-value --strict --config --no-config",
    "Timing": "--rounds --layouts --budget --timeout --clock --tolerance",
    "Measuring more": "--valgrind --trace --stats --keep-evidence --perf-score --mcpu",
    "Compiling": "--against --only --drop-flag --train --no-cache --cluster",
    "Reading inputs": "--sizes-only --from --key --debug-file --salvage",
    "Your own metrics": "--declare --expression --defs --const --arch --dialect --estimate",
}
_SECTION_OF = {flag: title for title, flags in _SECTIONS.items() for flag in flags.split()}


class CommandWithSections(click.Command):
    """A CommandWithSections is a command whose --help lists its flags in sections."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a section for the arguments, and one for each kind of flag that the command has."""
        sections: dict[str, list[tuple[str, str]]] = {
            title: [] for title in ("Arguments", _COMMON, *_SECTIONS)
        }
        for parameter in self.get_params(ctx):
            if isinstance(parameter, DescribedArgument):
                sections["Arguments"].append((parameter.metavar or "", parameter.description))
            elif record := parameter.get_help_record(ctx):
                sections[_SECTION_OF.get(parameter.opts[0], _COMMON)].append(record)
        if self.name == "derive":  # Its formulas are what it is for.
            sections[_COMMON][:0] = sections.pop("Your own metrics")
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)
