"""The figures of a workload's runs as a table."""

from statistics import median

from rich import box
from rich.table import Table

ROWS = {
    "pods_per_second": ("pods/s", ".0f"),
    "pods_per_second_with_events": ("pods/s with Events", ".0f"),
    "seconds_to_first_binding": ("first Binding, s", ".1f"),
    "cpu_ms_per_pod": ("CPU per pod, ms", ".2f"),
    "peak_mib": ("peak memory, MiB", ".0f"),
    "seconds_deciding": ("deciding, s", ".2f"),
    "seconds_until_all_bound": ("start until all are bound, s", ".1f"),
    "seconds_beside_large": ("plain pods beside large ones, s", ".2f"),
    "seconds_alone": ("plain pods alone, s", ".2f"),
    "longest_lease_gap": ("longest gap between Lease renewals, s", ".2f"),
    "median_ms": ("creation to Binding, median, ms", ".1f"),
    "p99_ms": ("creation to Binding, 99th percentile, ms", ".1f"),
    "seconds_to_take_over": ("Lease won by a standby until its first Binding, s", ".1f"),
    "reuse_median_ms": ("end until the room is used again, median, ms", ".0f"),
    "reuse_p99_ms": ("the same, 99th percentile, ms", ".0f"),
    "unheld_p99_ms": ("the same on nodes that were never held, ms", ".0f"),
    "longest_stall_ms": ("longest gap between answers to probes, ms", ".0f"),
    "busy_percent": ("GPUs in use at the end, %", ".1f"),
    "longest_step_ms": ("longest step, ms", ".0f"),
    "pod_end_ms": ("CPU each time a pod ends, ms", ".1f"),
    "first_decision_ms": ("CPU for its first decision, ms", ".0f"),
    "arrival_ratio": ("CPU for a pod that arrives, over that without quotas", ".2f"),
    "end_ratio": ("the same for one that ends", ".2f"),
    "over_a_resource": ("over that with an extended resource", ".2f"),
    "gang_over_pods": ("a gang over as many plain pods", ".2f"),
    "misfit_in_pods": ("one that cannot fit, in plain pods", ".1f"),
    "ms_per_gang": ("CPU per gang, ms", ".1f"),
    "decision_ms": ("a decision, ms", ".2f"),
    "added_mib": ("memory of the cluster, MiB", ".0f"),
    "fork_over_placement": ("fork, placement and revert over a placement", ".2f"),
    "placement_ms": ("a placement, ms", ".2f"),
    "loading_over_json": ("loading over json.load", ".2f"),
    "loading_seconds": ("loading, s", ".2f"),
    "time_over_a_tenth": ("loading time over that of a tenth", ".1f"),
    "memory_over_a_tenth": ("memory over that of a tenth", ".1f"),
}


def table(title, runs):
    """`runs` holds each contender's figures, run by run. Ratios are the first over each other."""
    result = Table("", title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    first, *others = runs
    for heading in [*runs, *(f"over {name}" for name in others)]:
        result.add_column(heading, justify="right")
    for field in runs[first][0]:
        label, form = ROWS[field]
        ours, *theirs = ([run[field] for run in each if field in run] for each in runs.values())
        # Each run against its neighbour in time, which met the machine in the same mood.
        ratios = ([a / b for a, b in zip(ours, each, strict=False)] for each in theirs)
        cells = [_median_and_range(column, form) for column in (ours, *theirs)]
        result.add_row(label, *cells, *(_median_and_range(each, ".2f") for each in ratios))
    return result


def _median_and_range(values, form):
    if not values:
        return ""
    middle = f"[bold]{median(values):{form}}[/]"
    if len(values) == 1:
        return middle
    return f"{middle} [dim]({min(values):{form}}-{max(values):{form}})[/]"
