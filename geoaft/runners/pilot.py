"""Trying a user's command on the search seeds. It is never asked for test."""

from geoaft.protocol.cell import Cell
from geoaft.protocol.plan import Plan
from geoaft.run_context import RunContext
from geoaft.runners.command import VALIDATION, Command
from geoaft.runners.external import search, select
from geoaft.training.pilot import Piloted
from geoaft.training.pilot import pilot_cell as pilot_built_in


def pilot_cell(plan: Plan, cell: Cell, context: RunContext) -> Piloted:
    if not cell.setting.runner:
        return pilot_built_in(cell, context)
    searched = search(Command(plan, cell, context.home), cell.search_seeds, [VALIDATION])
    trial = select(cell, searched)
    fits = [searched[trial, seed].scores[VALIDATION] for seed in cell.search_seeds]
    return Piloted(trial, {m: [fit.values[m].tolist() for fit in fits] for m in cell.metrics}, None)
