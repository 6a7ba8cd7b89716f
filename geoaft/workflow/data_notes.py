"""What `geoaft check` says of a regime's data: what was chosen, and what may flatter a result."""

from collections.abc import Iterator

import numpy as np

from geoaft.data.duplicates import identities
from geoaft.data.kinds import Dataset, Judged, Taxonomy, WithInputs
from geoaft.data.own import OwnData
from geoaft.data.splits import NAMES
from geoaft.errors import InputError
from geoaft.report import numbers
from geoaft.tasks.dataset_task import DatasetTask

_MOST_COLUMNS = 100


def notes(task: DatasetTask[Dataset]) -> Iterator[str]:
    if columns := _columns(task):
        yield f"the features are {numbers.listing(columns, _MOST_COLUMNS)}."
    yield from _cut_texts(task)
    yield from _copies(task)
    yield from _pilots(task)
    if isinstance(task.data, OwnData):
        if columns and not task.data.standardise:
            yield "Warning: each column's units set its weight; `standardise: true` evens them."
        if not task.data.strict:
            yield from _misreads(task, task.data)


def _columns(task: DatasetTask[Dataset]) -> list[str]:
    return list(dict.fromkeys(getattr(task.dataset, "columns", ())))


def _cut_texts(task: DatasetTask[Dataset]) -> Iterator[str]:
    """Articles are read in windows, and a prompt that is too long is refused."""
    data, rows = task.dataset, np.concatenate([task.division[name] for name in NAMES])
    match data:
        case WithInputs(modality="texts" | "text pairs"):
            texts, name = data.inputs[rows], str(data.modality)
        case Judged():
            texts, name = np.r_[data.queries[rows], data.documents], "queries and documents"
        case Taxonomy():
            texts, name = np.r_[data.leaves[rows], data.inner], "names"
        case _:
            return
    if task.model is not None:
        columns = texts.reshape(len(texts), -1).T.tolist()
        tokens = task.encoder.backbone.tokenizer(*columns, verbose=False)
        cut = sum(len(ids) > task.max_tokens for ids in tokens.input_ids)
        yield f"`max_tokens: {task.max_tokens}` cuts {cut:,} of the {len(texts):,} {name}."


def _copies(task: DatasetTask[Dataset]) -> Iterator[str]:
    same, division = identities(task.dataset), task.division
    tested = same[division.test]
    leaked = int(np.isin(tested, same[np.r_[division.train, division.validation]]).sum())
    distinct, apart = len(np.unique(tested)), task.splits.copies == "apart"
    if leaked:
        fixes = ["`copies: together`"] * apart
        fixes += ["`overlap: drop_earlier`"] * (task.splits.overlap == "keep")
        yield (
            f"Warning: {leaked:,} of {len(tested):,} test rows are copies of training or "
            f"validation rows, which inflates scores; set {numbers.listing(fixes)} in `splits`."
        )
    if distinct < len(tested):
        found = f"the {len(tested):,} test rows are copies of {distinct:,} examples"
        if apart:
            yield f"Warning: {found}, and each row counts; set `copies: together` in `splits`."
        else:
            yield f"{found}, and each example counts once."


def _pilots(task: DatasetTask[Dataset]) -> Iterator[str]:
    piloted = task.split_data.piloted_rows
    if tested := int(np.isin(task.division.test, piloted).sum()):
        yield f"Warning: a pilot has scored {numbers.count(tested, 'example')} of the frozen test."
    elif scored := len(piloted):
        yield f"a pilot has scored {numbers.count(scored, 'example')}, which test leaves out."


def _misreads(task: DatasetTask[Dataset], data: OwnData) -> Iterator[str]:
    """What reading strictly would change, in a study that was frozen without it."""
    strict = task.changed(data=data.model_copy(update={"strict": True}))
    try:
        dropped = [name for name in _columns(task) if name not in _columns(strict)]
        differs = strict.facts().test_digest != task.facts().test_digest
    except InputError as error:
        yield f"Warning: with `strict: true` in `data`, this is refused: {error.problem}."
        return
    if dropped:
        found = f"{numbers.listing(dropped)} is an index, and no feature"
        yield f"Warning: {found}; `strict: true` in `data` leaves it out."
    elif differs:
        yield "Warning: some cells are misread; `strict: true` in `data` reads them as they show."
