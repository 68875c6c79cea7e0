"""The summary of `archgen build` as plain data, for `--report`. Keys may be added, never changed."""

from collections.abc import Sequence

from archgen._render.data import VERSION, Data, gpu_report_data
from archgen._steering.causes import display_path
from archgen._steering.journal import CallRecord
from archgen._steering.summary import BuildSummary


def build_data(summary: BuildSummary, warnings: Sequence[str]) -> Data:
    """Return the report. A call with several sources is listed once for each of them."""
    return VERSION | {
        "ok": summary.ok,
        "calls": [_call_data(call, subject) for call in summary.calls for subject in call.subjects],
        "gpus": list(map(gpu_report_data, summary.gpus)),
        "exit_code": summary.exit_code,
        "nvcc": summary.plan.toolkit.nvcc,
        "probes": summary.probes,
        "accepted": list(summary.accepted),
        "warnings": list(warnings),
    }


def _call_data(call: CallRecord, subject: str) -> Data:
    return {
        "source": display_path(subject),
        "asked": list(call.asked),
        "given": list(call.given),
        "steered": call.steered,
        "kind": call.kind.value,
        "reason": call.obstacle or None,
        "went_round": call.went_round,
        "state": call.state,
    }
