"""The files of an imported regime, as each method's scores on each seed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geoaft.data.files.columnar import read_columns
from geoaft.data.files.digests import digest
from geoaft.data.files.reading import reading
from geoaft.data.scores import harness, scored
from geoaft.data.scores.scored import Scored, fit_name
from geoaft.data.scores.tables import ScoreTable
from geoaft.errors import InputError, unknown
from geoaft.measures import Metric, Observed


class Source(NamedTuple):
    """A path or a pattern, and whose results it holds unless its table says so."""

    pattern: str
    method: str | None = None
    seed: int | None = None

    def find(self, home: Path) -> str | None:
        """The harness puts the time in a file's name, so a study frozen before it needs a `*`."""
        if (home / self.pattern).exists():
            return self.pattern
        # Path.glob takes no absolute pattern.
        found = sorted(glob(self.pattern, root_dir=home, recursive=True))  # noqa: PTH207
        if len(found) > 1:
            raise InputError(
                f"{self.pattern!r} matches {found[0]} and {found[1]}, and choosing between runs "
                "would bias the result; it must match one file",
                "results",
            )
        return Path(found[0]).as_posix() if found else None


@dataclass(frozen=True)
class Wanted:
    """What a regime's files must hold."""

    sources: Sequence[Source]
    metrics: Mapping[str, Metric]
    filter: str | None
    methods: Collection[str]
    may_copy: Collection[str]
    """The methods whose seeds may have equal scores, or one run for all of them."""
    seeds: Sequence[int]
    """Empty if none are registered."""

    def hashes(self, home: Path) -> dict[str, str]:
        """Of the files that exist so far."""
        names = filter(None, (source.find(home) for source in self.sources))
        return {name: digest(home / name) for name in names}

    def absent(self, home: Path) -> list[str]:
        return [source.pattern for source in self.sources if source.find(home) is None]

    def read(self, home: Path) -> tuple[dict[str, dict[int, Scored]], Observed]:
        if absent := self.absent(home):
            raise InputError(f"there is no {absent[0]} in {home.absolute()} yet", "results")
        found: dict[str, dict[int | None, Scored]] = {method: {} for method in self.methods}
        for source in self.sources:
            with reading(path := home / str(source.find(home)), home):
                for method, seed, fit in self._fits(path, source):
                    found[method][seed] = fit
        named = {fit_name(m, seed): fit for m, fits in found.items() for seed, fit in fits.items()}
        seen = {seed for fits in found.values() for seed in fits if seed is not None}
        seeds = self.seeds or sorted(seen) or [0]
        by_method = {method: self._by_seed(method, fits, seeds) for method, fits in found.items()}
        scored.refuse_other_examples(named, scored.shared_examples(named))
        observed = scored.observe([*named.values()], seeds, self.metrics)
        return by_method, observed.model_copy(update={"hashes": self.hashes(home)})

    def _fits(self, path: Path, source: Source) -> Iterator[tuple[str, int | None, Scored]]:
        if harness.is_log(path):
            if source.method is None:
                raise InputError("a harness log is of one method; write `results: {METHOD: FILE}`")
            columns = harness.read_log(path, self.metrics, self.filter)
        elif self.filter:
            raise InputError("only a log of lm-evaluation-harness has filters; remove `filter`")
        else:
            columns = read_columns(path, ["method"] * (not source.method) + [*self.metrics])
        table = ScoreTable(columns, self.metrics)
        if (methods := table.names("method")) is None and not source.method:
            columns.require("method")
        for code, method in enumerate(methods.cells if methods else ()):
            if methods and method not in self.methods:
                place = columns.first_place(methods)(code)
                raise InputError(
                    f"{place}: the regime has {unknown('method', method, self.methods)}"
                )
        rows = np.arange(len(columns.numbers))
        if splits := table.splits():
            if "test" not in splits.cells:
                raise InputError("no row has the split 'test', and only those are imported")
            rows = rows[splits.codes == splits.cells.index("test")]

        def name(method: str, seed: str) -> str:
            return fit_name(method or str(source.method), int(seed) if seed else source.seed)

        for (method, seed), fit in table.fits([methods, table.seeds()], rows, name):
            said = method or str(source.method), int(seed) if seed else source.seed
            if source.method not in (None, said[0]) or source.seed not in (None, said[1]):
                given = fit_name(str(source.method), source.seed)
                raise InputError(f"it is given for {given}, but has rows of {fit_name(*said)}")
            yield *said, fit

    def _by_seed(
        self, method: str, fits: Mapping[int | None, Scored], seeds: Sequence[int]
    ) -> dict[int, Scored]:
        if not fits:
            raise InputError(f"the results have no scores of {method!r}; add them")
        if None in fits:
            if len(fits) > 1:
                raise InputError(f"some rows of {method!r} have a seed and some have none")
            if len(seeds) > 1 and method not in self.may_copy:
                raise InputError(
                    f"{method!r} has one run with no seed, and the study has {len(seeds)} seeds; "
                    "give a run for each, or import these results in a study of one seed. If no "
                    "seed can change this method's scores, give it `allow_copies: true`"
                )
            return dict.fromkeys(seeds, fits[None])
        if extra := [seed for seed in fits if seed not in seeds]:
            raise InputError(f"{method!r} has seed {extra[0]}, which is not in seeds.final")
        if missing := [seed for seed in seeds if seed not in fits]:
            raise InputError(f"{method!r} has no scores for seed {missing[0]}; add them")
        by_seed = {seed: fits[seed] for seed in seeds}
        if method not in self.may_copy and len({fit.examples for fit in fits.values()}) == 1:
            scored.refuse_copies(method, {seed: fit.values for seed, fit in by_seed.items()})
        return by_seed
