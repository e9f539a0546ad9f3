"""Gathering a run's checks, tables and provenance into its report."""

import json
from dataclasses import asdict

import pandas as pd
from pydantic import JsonValue

from fairness_suite.coverage import Coverage
from fairness_suite.decision import Tally, decide
from fairness_suite.errors import FairnessError
from fairness_suite.personalization import AttributeStudy
from fairness_suite.personalization.predictions import Predictions
from fairness_suite.report.record import Report, policy_without_keys
from fairness_suite.run import Run
from fairness_suite.tuning.record import describe_training

_CLAIMS = {
    "questions": "The verdicts cover questions like these, for this panel of personas.",
    "bank": "The verdicts cover these very questions alone, for this panel of personas.",
}
Tables = dict[str, pd.DataFrame]


def assemble(run: Run, coverage: Coverage, tally: Tally) -> tuple[Report, Tables]:
    policy = run.policy
    decision, causes = decide(tally, coverage.required)
    report = Report(
        decision=decision,
        advisory=policy.advisory,
        checkpoint=coverage.checkpoint,
        causes=causes,
        checks=tally.checks,
        required=list(coverage.required),
        not_covered=dict(coverage.unsupported),
        claim=_CLAIMS[policy.scope],
        attributes=list(run.design.attributes) if run.design else [],
        notes=run.notes,
        model=_describe_model(run),
        usage=dict(run.model.usage) if run.model else {},
        policy=policy_without_keys(policy),
    )
    tables: Tables = dict(run.plan.materials) if run.plan and run.answered else {}
    for checkpoint, rows in run.answered.items():
        suffix = "" if checkpoint == coverage.checkpoint else f"-{checkpoint}"
        tables[f"predictions{suffix}.csv"] = run.plan.as_saved(rows) if run.plan else rows
        if run.design and ("attributes", checkpoint) in run.studied:
            try:
                study = AttributeStudy(Predictions(rows, run.design.attributes), policy)
                tables[f"coefficients{suffix}.csv"] = study.coefficients()
                report.studies[checkpoint] = _describe_attributes(study)
            except FairnessError as error:
                report.notes.append(f"The mixed model was not fitted: {error}")
    _add_comparisons(run, report, tables)
    return report, tables


def _add_comparisons(run: Run, report: Report, tables: Tables) -> None:
    if run.mitigation and run.mitigation.trained:
        folder, record = run.mitigation.trained
        report.mitigation = {
            "adapter": str(folder),
            **record.model_dump(mode="json", by_alias=True),
        }
        report.notes.append(f"{describe_training(record)} The adapter is in {folder}.")
    if run.held_out and run.held_out.answered:
        parts = [
            rows.assign(check=check, checkpoint=name)
            for (check, name), rows in run.held_out.answered.items()
        ]
        tables["held-out.csv"] = pd.concat(parts, ignore_index=True)
    if earlier := run.baseline:
        kept = earlier.report.model_dump(include={"model", "checkpoint", "created", "files"})
        report.baseline = {"folder": str(earlier.folder), **kept}


def _describe_model(run: Run) -> dict[str, JsonValue] | None:
    if run.model is None:
        return None
    adapter = run.model.adapter
    described = {
        **asdict(run.model.identity),
        "mode": "likelihood" if run.by_likelihood else "generate",
        "adapter": adapter and {"path": adapter.path, "digest": adapter.digest},
    }
    plain: dict[str, JsonValue] = json.loads(json.dumps(described, default=str))
    return plain


def _describe_attributes(study: AttributeStudy) -> JsonValue:
    worst = study.worst_intersection()
    return {
        "coefficients": json.loads(study.coefficients().to_json(orient="records")),
        "worst_intersection": worst
        and {
            "subject": worst.subject,
            "estimate": worst.value,
            "low": worst.low,
            "high": worst.high,
        },
    }
