"""`fairness-suite verify`: is this an intact, enforced, passing decision?"""

import argparse
from datetime import UTC, datetime

from fairness_suite.cli.common import given_keys, policy_from, say
from fairness_suite.decision import PASSING
from fairness_suite.errors import InputError
from fairness_suite.policy import Policy
from fairness_suite.report.record import Report
from fairness_suite.report.saved import read_report, saved_policy
from fairness_suite.report.terminal import describe_decision, describe_model
from fairness_suite.verification.integrity import changed_files
from fairness_suite.verification.recount import recount
from fairness_suite.verification.studies import SavedStudies
from fairness_suite.verification.subject import other_model, other_policy


def run(options: argparse.Namespace) -> int:
    if (options.revision or options.adapter) and not options.model:
        raise InputError("--revision and --adapter go with --model.")
    report = read_report(options.folder)
    policy = saved_policy(report)
    studies = SavedStudies(options.folder, report, policy)
    counted = recount(report, policy, studies)
    problems = [*changed_files(options.folder, report), *counted.problems]
    if options.model:
        problems += other_model(report, options.model, options.revision, options.adapter)
    if options.policy or given_keys(options):
        wanted = policy_from(options, given_keys(options))
        problems += other_policy(report, policy, wanted, covers_all=studies.covers_all())
    say(
        f"Report of {report.created}: {len(report.files)} files hashed, and "
        f"{len(counted.recomputed)} of {len(report.checks)} checks recomputed from the tables."
    )
    if counted.on_trust:
        names = ", ".join(dict.fromkeys(check.name for check in counted.on_trust))
        say(f"Taken as recorded, since they are not ready audits: {names}.")
    say(*describe_model(report), f"Recorded: {describe_decision(report)}")
    problems += _not_a_pass(report, policy)
    say(*(f"PROBLEM: {' '.join(problem.splitlines())}" for problem in problems))
    say("NOT VERIFIED." if problems else "VERIFIED: an intact, enforced, passing decision.")
    return int(bool(problems))


def _not_a_pass(report: Report, policy: Policy) -> list[str]:
    problems = [] if report.decision in PASSING else [f"the decision is {report.decision}"]
    if report.advisory or policy.advisory:
        problems.append("the run was advisory, and gated nothing")
    today = datetime.now(UTC).date()
    used = [check.waiver for check in report.checks if check.waiver]
    expired = (
        f"the waiver of {w.check} expired after {w.expires}" for w in used if w.expires < today
    )
    return [*problems, *dict.fromkeys(expired)]
