"""Repeats measurements, takes their medians, and prints rows and verdicts as they come."""

import operator
from dataclasses import asdict
from statistics import median

from tests.bench.burst import FellAsleep, measure_burst
from tests.bench.clusters import Clusters

_TRIES = 4
_COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt}
_FIGURES = {
    "pods_per_second": "{:6.0f} pods/s",
    "burst_cpu_ms": "CPU a pod {:.2f} ms in the burst",
    "cpu_ms": "{:.2f} ms of CPU in all",
    "peak_mib": "peak {:.0f} MiB",
    "first_binding_s": "first binding at {:.1f} s",
    "first_write_s": "first write at {:.1f} s",
    "events_s": "events {:.1f} s later",
    "median_ms": "median {:.1f} ms",
    "mean_ms": "mean {:.1f} ms",
    "handler_ms": "of which {:.1f} ms in the handler",
    "share_within_25_ms": "{:.1%} within 25 ms",
    "late_share_within_25_ms": "{:.1%} in the second half",
    "p99_ms": "p99 {:.1f} ms",
    "trouble_s": "the preemptors bound in {:.2f} s",
    "slowest_decision_s": "slowest decision {:.1f} s",
    "longest_pause_s": "longest pause {:.3f} s",
    "map_s": "the map in {:.2f} s",
    "find_s": "a pod found in {:.2f} s",
    "cpu_s": "{:.2f} s of CPU",
    "mean_over_optimum": "mean cost {:.3f} of the optimum",
    "worst_over_optimum": "worst {:.3f}",
    "mean_bound_over_optimum": "mean bound {:.3f}",
    "seconds": "{:.2f} s",
    "slowest_probe_s": "slowest probe {:.2f} s",
    "longest_renewal_gap_s": "longest gap between renewals {:.1f} s",
}


class Runner:
    def __init__(self, folder, *, scale, runs, peer_runs, programs, command):
        self.folder = folder
        self.clusters = Clusters(folder, scale)
        self.scaled = self.clusters.scaled
        self.peer_runs = peer_runs
        self.command = command
        self.missed = []
        self.runs = runs
        self._programs = programs
        self._results = {}

    def measure(self, name, contender, once, runs=None):
        """The median of each figure, or None if the contender was left out. Nothing is measured twice."""
        if contender.program not in self._programs:
            return None
        if (name, contender) not in self._results:
            runs = runs or (self.peer_runs if contender.program == "kube-scheduler" else self.runs)
            self._results[name, contender] = [once() for _ in range(runs)]
        results = self._results[name, contender]
        rows = [asdict(result) for result in results]
        medians = {
            figure: None if first is None else median(row[figure] for row in rows)
            for figure, first in rows[0].items()
        }
        shown = [figure for figure in medians if figure in _FIGURES and medians[figure] is not None]
        text = ", ".join(_FIGURES[figure].format(medians[figure]) for figure in shown)
        each_run = " ".join(f"{row[shown[0]]:.4g}" for row in rows)
        print(f"  {f'{name}: {contender}':40}{text.strip()} (runs: {each_run})", flush=True)
        return type(results[0])(**medians)

    def on_fresh(self, name, workload, contender, once, runs=None):
        def in_sandbox(tries=_TRIES):
            try:
                with self.clusters.fresh(workload) as plane:
                    return once(plane)
            except FellAsleep as error:
                # Waiting it out would flatter every ratio.
                if tries == 1:
                    raise
                print(f"  ({error}, so that run is repeated)", flush=True)
                return in_sandbox(tries - 1)

        return self.measure(name, contender, in_sandbox, runs)

    def burst(self, workload, contender, runs=None):
        def once(plane):
            return measure_burst(plane, workload, self.scaled(workload.pods), contender, self.command)

        return self.on_fresh(workload.name, workload, contender, once, runs)

    def ratio(self, what, ours, theirs, figure, comparison, bar, *, their_figure=None):
        if ours and theirs:
            divisor = getattr(theirs, their_figure or figure)
            self.bar(what, getattr(ours, figure) / divisor if divisor else float("inf"), comparison, bar)

    def bar(self, what, value, comparison, bar):
        met = _COMPARISONS[comparison](value, bar)
        line = f"{what}: {value:.3g} (bar {comparison} {bar:g})"
        print(f"  {'met   ' if met else 'MISSED'} {line}", flush=True)
        if not met:
            self.missed.append(line)
