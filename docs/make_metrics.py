"""Prints docs/metrics.md. Run it with `make docs`."""

from optstat.report.run.registry import registry_row, standard_listing

print("# Metrics\n")
print("Made from `src/optstat/model/catalog.py` by `make docs`. `optstat metrics INPUT` lists an input's.")
print("An *exact* metric changes when it differs; a *noisy* one is judged on its samples; *info* is text.")
for table, (keys, columns) in standard_listing().items():
    print(f"\n## `{table}`\n\nKeys: {', '.join(f'`{key}`' for key in keys)}.\n")
    print("| name | kind | unit | better | total | description |\n| --- | --- | --- | --- | --- | --- |")
    for column in columns:
        name, *rest = registry_row(column)
        print(f"| `{name}` | {' | '.join(rest)} |")
