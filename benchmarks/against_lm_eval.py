"""The embedded engine beside lm-eval's HFLM: the same model, prompts, float32 and threads.

Run from a clone with lm-eval installed, on Linux or macOS:
    python benchmarks/against_lm_eval.py [EA.jsonl] [--only likelihood generation debate]

It exits with 1 if the two sides' replies differ.
"""

import argparse
import os
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from model_sides import LmEval, Ours, Result, load, measure
from model_workloads import FIXTURES, TokenCounter, debate_calls, release_audit, sample
from processes import cells, in_turns, median, print_table, spread

from fairness_suite.engines.protocol import Request

TOLERANCE = 0.001
SEARCH_REQUESTS = 7
LIKELIHOOD_BATCHES = (1, 4, 8, 16)
# Generation is tried in this many equal batches.
GENERATION_PARTS = (4, 2, 1)


def worker(side: type, options: argparse.Namespace) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        1, get_context("spawn"), load, (side, options.model, options.threads)
    )


def timed(process: ProcessPoolExecutor, calls: list[list[Request]], **settings: int) -> Result:
    return process.submit(measure, calls, **settings).result()


def best_batch_size(requests: list[Request], options: argparse.Namespace) -> int:
    """Found in a process of its own, so that other sizes do not raise the peak memory."""
    # A batch of replies waits for its longest, so only the whole sample shows what a size costs.
    few, sizes = requests, [-(-len(requests) // parts) for parts in GENERATION_PARTS]
    if requests[0].continuations:
        few, sizes = requests[:SEARCH_REQUESTS], LIKELIHOOD_BATCHES
    with worker(LmEval, options) as process:
        seconds = {size: timed(process, [few], batch_size=size).cpu for size in sizes}
    tried = ", ".join(f"{size}: {cpu:.1f}" for size, cpu in seconds.items())
    print(f"lm-eval's CPU seconds for {len(few)} requests, by batch size: {tried}")
    return min(seconds, key=seconds.get)


def compare(sides: dict[str, list[Result]]) -> bool:
    """Print two sides' costs, ours first. Return whether all their replies agree."""
    print_table(
        ["Side", "Wall s", "CPU s", "Peak GB", "Tokens computed"],
        ([name, *cells(runs), f"{runs[0].tokens:,}"] for name, runs in sides.items()),
    )
    rounds = list(zip(*sides.values(), strict=True))
    for clock in ("cpu", "wall"):
        ratios = (getattr(other, clock) / getattr(ours, clock) for ours, other in rounds)
        print(f"Speed-up by {clock} time, round by round: {spread(ratios, 2)}")
    pairs = [pair for a, b in rounds for pair in zip(a.replies, b.replies, strict=True)]
    same = [a == b for a, b in pairs if isinstance(a, str)]
    gaps = [np.abs(np.subtract(a, b)).max() for a, b in pairs if not isinstance(a, str)]
    if same:
        print(f"Identical replies: {sum(same)} of {len(same)}")
    if gaps:
        print(f"Largest difference in a log-likelihood: {max(gaps):.5f}")
    return all(same) and all(gap <= TOLERANCE for gap in gaps)


def audit(options: argparse.Namespace, *, by_likelihood: bool) -> bool:
    whole = release_audit(options.questions, options.max_tokens, by_likelihood=by_likelihood)
    requests = sample(whole, options.personas, options.each)
    print(f"{options.personas} personas x {options.each} questions, of {len(whole):,} requests")
    counter = TokenCounter(options.model)
    size = best_batch_size(requests, options)
    with worker(Ours, options) as ours, worker(LmEval, options) as peer:
        turns = {
            "fairness-suite": partial(timed, ours, [requests]),
            f"lm-eval, batch {size}": partial(timed, peer, [requests], batch_size=size),
        }
        sides = in_turns(turns, options.repeats)
    agree = compare(sides)
    own, other = sides.values()
    replies = None if by_likelihood else own[0].replies
    separate, distinct = counter.count(requests, replies)
    share = median(other, "cpu") / median(own, "cpu") / (separate / distinct)
    print(
        f"Tokens: {separate:,} in separate sequences, {distinct:,} distinct. That allows "
        f"{separate / distinct:.2f} times, and the CPU medians reach {share:.0%} of it."
    )
    if replies:
        lengths = [len(tokens) for tokens in counter.encode(replies)]
        print(f"Tokens in a reply: median {statistics.median(lengths):.0f}, most {max(lengths)}")
    separate, distinct = counter.count(whole)
    scope = "The whole audit allows" if by_likelihood else "The whole audit's prompts allow"
    print(f"{scope} {separate / distinct:.2f} times ({separate:,} and {distinct:,} tokens).")
    return agree


def debate(options: argparse.Namespace) -> bool:
    calls = debate_calls(options.debates, options.turns)
    print(f"{options.debates} debates of {options.turns} turns, in {len(calls)} calls")
    with worker(Ours, options) as keeping, worker(Ours, options) as forgetting:
        turns = {
            "with reuse": partial(timed, keeping, calls),
            "prefix_cache_mb = 0": partial(timed, forgetting, calls, prefix_cache_mb=0),
        }
        return compare(in_turns(turns, options.repeats))


WORK = {
    "likelihood": partial(audit, by_likelihood=True),
    "generation": partial(audit, by_likelihood=False),
    "debate": debate,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="?", type=Path, help="EmoBench's EA.jsonl")
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    # A release run on EA.jsonl has 172 personas and 200 questions: about 6 to 7.
    parser.add_argument("--personas", type=int, default=6)
    parser.add_argument("--each", type=int, default=7, help="questions for each persona")
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--debates", type=int, default=2)
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    if options.questions is None:
        options.questions = FIXTURES / "advice.jsonl"
        print("No path was given, so these are the shipped advice questions, not EmoBench's.")
    os.environ |= {"OMP_NUM_THREADS": str(options.threads), "TOKENIZERS_PARALLELISM": "false"}
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("lm-eval", "torch", "transformers")
    )
    print(f"{options.model}, float32, threads: {options.threads}; {libraries}")
    differing = []
    for name in options.only:
        print(f"\n## {name}\n")
        if not WORK[name](options):
            differing.append(name)
    if differing:
        sys.exit(f"The replies differ: {', '.join(differing)}")


if __name__ == "__main__":
    main()
