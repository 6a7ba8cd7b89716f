"""A user's command: run its trials, choose on validation, and keep the chosen one's test scores."""

from collections.abc import Iterator, Sequence

from geoaft.data.scores import scored
from geoaft.protocol.cell import Cell
from geoaft.runners.command import TEST, VALIDATION, Command, Ran
from geoaft.runners.measurements import counts, environment, final_fit
from geoaft.runners.runner import Assignment
from geoaft.store.record import COMMAND_COSTS, DIVERGED, Measurement, Record, write_record

Search = dict[tuple[int, int], Ran]
"""By trial and seed."""


def run(assignment: Assignment) -> None:
    cell, examples = assignment.job.cell, None
    command = Command(assignment.plan, cell, assignment.context.home, assignment.say)
    searched: Search = {}
    if assignment.job.searches:
        searched = search(command, cell.search_seeds, [VALIDATION])
    elif cell.searches_per_seed:
        searched = search(command, cell.final_seeds, final_splits(cell))
    trial = select(cell, searched) if searched else assignment.trial or 0
    found = [*_of_search(cell, searched)]
    for seed in cell.final_seeds:  # a job has one at most
        final = searched.get((trial, seed)) or command.run(trial, seed, final_splits(cell))
        examples = final.scores[TEST].examples
        found += final_fit(cell, cell.method, trial, seed, final.scores[TEST])
        costs = zip(COMMAND_COSTS, (final.seconds, final.peak_bytes), strict=True)
        found += [Measurement(*cell.pair, "cost", trial, seed, None, *cost) for cost in costs]
    command.check_files()  # an edit while it ran would have reached the later trials
    found += counts(cell, cell.method, cell.grid, trial)
    write_record(assignment.record, Record.of(environment(), found, trial=trial, examples=examples))


def final_splits(cell: Cell) -> tuple[str, ...]:
    """What a final fit is asked for. A seed that searches for itself trains nothing twice."""
    return (VALIDATION, TEST) if cell.searches_per_seed else (TEST,)


def search(command: Command, seeds: Sequence[int], splits: Sequence[str]) -> Search:
    trials = range(len(command.cell.grid.trials))
    runs = {(trial, seed): command.run(trial, seed, splits) for trial in trials for seed in seeds}
    for split in splits:
        fits = {
            f"{split} in trial {t}, seed {s}": ran.scores[split] for (t, s), ran in runs.items()
        }
        scored.refuse_other_examples(fits, scored.shared_examples(fits))
    return runs


def select(cell: Cell, searched: Search) -> int:
    by_trial: dict[int, list[float]] = {}
    for (trial, _), ran in searched.items():
        by_trial.setdefault(trial, []).append(_mean(ran, cell.selects_by))
    return cell.metrics[cell.selects_by].best(by_trial)


def _of_search(cell: Cell, searched: Search) -> Iterator[Measurement]:
    for fit, ran in searched.items():
        for metric in cell.metrics:
            yield Measurement(*cell.pair, "search", *fit, "validation", metric, _mean(ran, metric))
        yield Measurement(*cell.pair, "search", *fit, None, DIVERGED, 0.0)


def _mean(ran: Ran, metric: str) -> float:
    return float(ran.scores[VALIDATION].values[metric].mean())
