"""The results as Markdown."""

import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from workloads import CONVOLUTIONAL, EARLY_TOKEN, PREFILL, PROMPT_LENGTH, TITLES

Record = dict[str, Any]
Row = list[str]

LONGEST_REASON = 110


def title_of(model: str, case: str = "") -> str:
    return TITLES.get(model, model) + (f", {case}" if case else "")


def megabytes(count: int | None) -> str:
    return "not told" if count is None else f"{count / 1e6:.1f}"


def excuse(record: Record) -> str:
    reason: str = record["reason"].replace("|", "/").replace("`", "'")
    return f"cannot: `{reason[:LONGEST_REASON]}{'...' * (len(reason) > LONGEST_REASON)}`"


def table(heading: str, columns: str, rows: Iterable[Row], *, text_columns: int = 1) -> str:
    """Empty if there are no rows."""
    names = columns.split(" | ")
    lines = [f"| {' | '.join(row + [''] * (len(names) - len(row)))} |\n" for row in rows]
    rule = "|---" * text_columns + "|--:" * (len(names) - text_columns)
    return f"### {heading}\n\n| {columns} |\n{rule}|\n{''.join(lines)}\n" if lines else ""


def runners(latency: Record) -> Iterator[tuple[str, str, Record]]:
    """The model, the runtime and its record, wherever the one ran the other."""
    for model, records in latency.items():
        yield from ((model, name, record) for name, record in records.items() if "cases" in record)


def latency_rows(latency: Record) -> Iterator[Row]:
    for model, records in latency.items():
        for position, case in enumerate(records["kiln"]["cases"]):
            for name, record in records.items():
                if case in record.get("cases", {}):
                    times = record["cases"][case]
                    figures = [f"{times[key]:.1f}" for key in ("median_ms", "least_ms")]
                    ratios = [f"{times[key]:.2f}" for key in ("median_ratio", "ratio_of_least")]
                    yield [
                        title_of(model, case),
                        name,
                        record["setting"],
                        str(times["runs"]),
                        *figures,
                        *ratios,
                    ]
                elif position == 0 and "reason" in record:
                    yield [title_of(model), name, excuse(record)]


def mean_rows(latency: Record) -> Iterator[Row]:
    by_runtime: dict[str, list[Record]] = {}
    for model, name, record in runners(latency):
        if model in CONVOLUTIONAL and name != "kiln":
            by_runtime.setdefault(name, []).append(record["cases"][""])
    for name, cases in by_runtime.items():
        if len(cases) == len(CONVOLUTIONAL):
            keys = ("median_ratio", "ratio_of_least")
            yield [name, *(f"{statistics.geometric_mean(case[key] for case in cases):.2f}" for key in keys)]


def decoding_rows(latency: Record) -> Iterator[Row]:
    for model, name, record in runners(latency):
        if PREFILL in record["cases"]:
            prompt, early, *late = (case["median_ms"] for case in record["cases"].values())
            rates = [
                f"{1e3 * rate:.1f}"
                for rate in (PROMPT_LENGTH / prompt, *(1 / time for time in (early, *late)))
            ]
            yield [title_of(model), name, *rates, *(f"{time / early:.2f}" for time in late)]


def start_rows(latency: Record) -> Iterator[Row]:
    for model, name, record in runners(latency):
        if (seconds := record["first_result_seconds"]) is None:
            continue
        ratio = seconds / latency[model]["kiln"]["first_result_seconds"]
        memory = [megabytes(record[key]) for key in ("device_bytes", "resident_bytes")]
        yield [title_of(model), name, f"{seconds:.2f}", f"{ratio:.2f}", *memory, f"{record['error']:.0e}"]


def activation_rows(latency: Record) -> Iterator[Row]:
    for model, records in latency.items():
        if "weight_bytes" not in records["kiln"]:
            continue
        sizes = [records["kiln"][key] for key in ("weight_bytes", "activation_bytes", "peak_live_bytes")]
        yield [title_of(model), *map(megabytes, sizes), f"{sizes[1] / sizes[2]:.2f}"]


def export_rows(exports: Record) -> Iterator[Row]:
    for model, record in exports.items():
        row = [
            title_of(model),
            str(record["nodes"]),
            str(record["kiln_nodes"]),
            f"{record['kiln_seconds']:.2f}",
        ]
        if "reason" in record:
            yield [*row, excuse(record)]
        else:
            seconds = record["onnxslim_seconds"]
            yield [
                *row,
                str(record["onnxslim_nodes"]),
                f"{seconds:.2f}",
                f"{seconds / record['kiln_seconds']:.1f}",
            ]


def bundle_rows(bundles: Record) -> Iterator[Row]:
    for model, record in bundles.items():
        row = [title_of(model), f"{record['kiln_seconds']:.2f}", f"{record['kiln_cached_seconds']:.2f}"]
        if "reason" in record:
            yield [*row, excuse(record)]
        elif "iree_compile_seconds" in record:
            seconds = [record["iree_import_seconds"], record["iree_compile_seconds"]]
            yield [*row, *(f"{part:.2f}" for part in seconds), f"{sum(seconds) / record['kiln_seconds']:.1f}"]
        else:
            yield row


def scaling_rows(scaling: Record) -> Iterator[Row]:
    for product, by_count in scaling.items():
        first = next(iter(by_count.values()))
        for count, cost in by_count.items():
            ratios = [
                f"{cost[key] / first[key]:.1f}" for key in ("seconds", "processor_seconds", "peak_bytes")
            ]
            yield [
                product,
                f"{int(count):,}",
                f"{cost['seconds']:.2f}",
                megabytes(cost["peak_bytes"]),
                *ratios,
            ]


def markdown(results: Record) -> str:
    device, latency = results["device"], results["latency"]
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    ratios = "Median of the rounds' ratios | Times kiln's least"
    sections = [
        f"Device: {device['name']}, {device['driver']}; {results['cores']} CPU cores. Versions: {versions}.\n\n",
        "" if results["pins_peers"] else "lavapipe's workers were not pinned in the peers.\n\n",
        *(f"Skipped {name}: {reason}.\n\n" for name, reason in results["skipped"].items()),
        table(
            "Latency",
            f"Model | Runtime | Setting | Runs | Median ms | Least ms | {ratios}",
            latency_rows(latency),
            text_columns=3,
        ),
        table("Geometric mean over the three CNNs", f"Runtime | {ratios}", mean_rows(latency)),
        table(
            "Decoding, in tokens per second",
            f"Model | Runtime | In a {PREFILL} | A {EARLY_TOKEN} | A late token | Late time over early",
            decoding_rows(latency),
            text_columns=2,
        ),
        table(
            "First result with a cold driver cache",
            "Model | Runtime | Seconds | Times kiln's | Device MB | Growth of the process, MB | Error",
            start_rows(latency),
            text_columns=2,
        ),
        table(
            "kiln's memory",
            "Model | Weights, MB | Activations, MB | Peak of the live tensors, MB | Ratio",
            activation_rows(latency),
        ),
        table(
            "Writing the export",
            "Model | Nodes | kiln leaves | kiln, s | onnxslim leaves | onnxslim, s | Times kiln's",
            export_rows(results["export"]),
        ),
        table(
            "Making a bundle",
            "Model | kiln, s | With its kernels cached, s | IREE's importer, s | IREE's compiler, s | Times kiln's",
            bundle_rows(results["bundle"]),
        ),
        table(
            "Long graphs",
            "Output | Nodes | Seconds | Peak MB | Growth in time | In processor time | In memory",
            scaling_rows(results["scaling"]),
        ),
    ]
    return "".join(sections).rstrip() + "\n"
