"""The one division of a data set into train, validation and test."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from pydantic.json_schema import SkipJsonSchema

from geoaft.data.duplicates import firsts, identities, is_numeric, size
from geoaft.data.kinds import Dataset, Graded, Labelled, Rows, SplitName
from geoaft.errors import InputError
from geoaft.options import Earlier, Options

NAMES: tuple[SplitName, ...] = get_args(SplitName)
Share = Annotated[float, Field(gt=0, lt=1)]
Codes = NDArray[np.int64]
"""By example. A split's code is its place in NAMES."""
Mask = NDArray[np.bool_]
_TRAIN, _TEST, _DROPPED = 0, 2, -1


@dataclass(frozen=True)
class Division:
    """Each split's rows, in the data's order."""

    train: Rows
    validation: Rows
    test: Rows
    overlaps: int = 0
    """How many examples were in more than one split, before the rule and the caps."""
    same: Codes | None = None
    """By example, a number that copies share, where there are some and they count as one."""

    def __getitem__(self, split: SplitName) -> Rows:
        return {"train": self.train, "validation": self.validation, "test": self.test}[split]


class Splits(Options):
    """Shares of each class, drawn once from `split_seed`. No other seed moves an example."""

    train: Share = 0.5
    validation: Share = 0.2
    test: Share = 0.3
    split_seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    overlap: Literal["drop_earlier", "drop_later", "keep"] = "drop_earlier"
    """What becomes of an example that the data puts in two splits. By default, test stays whole."""
    copies: Annotated[Literal["together", "apart"], Earlier("apart")] = "together"
    """Whether copies are drawn into one split and scored as one example, or each row on its own."""
    max_train: PositiveInt | None = None
    max_validation: PositiveInt | None = None
    max_test: Annotated[int, Field(ge=2)] | None = None
    piloted: SkipJsonSchema[str] = Field("", pattern=r"^[0-9 ]*$", exclude_if=lambda rows: not rows)
    """Rows to keep out of test. Planning fills them in, so that a lock alone gives its split."""

    @model_validator(mode="after")
    def _shares_make_a_whole(self) -> Self:
        if abs((total := self.train + self.validation + self.test) - 1) > 1e-9:
            raise InputError(f"train, validation and test must add up to 1, not {total:g}")
        return self

    def divide(self, data: Dataset) -> Division:
        """Keep the splits that the data assigns, and draw the others from its training rows."""
        labels = data.labels if isinstance(data, Labelled) else np.zeros(size(data), np.int64)
        order = self._order(len(labels))
        places, alone = np.zeros(len(labels), np.int64), np.arange(len(labels))
        if data.assigned is not None:
            for place, name in enumerate(NAMES):
                places[data.assigned == name] = place
        drawn = [place for place in range(3) if place == _TRAIN or place not in places]
        piloted = np.isin(alone, np.array(self.piloted.split(), np.intp))
        if data.groups is not None:
            piloted = np.isin(data.groups, data.groups[piloted])
        if self.copies == "together":
            same = identities(data)
            places, overlaps = self._separate(places, same)
            places = self._draw(data, labels, order, places, drawn, same, piloted)
        else:
            places = self._draw(data, labels, order, places, drawn, same := alone, piloted)
            places, overlaps = self._separate(
                places, same if is_numeric(data) else identities(data)
            )
        places[piloted & (places == _TEST)] = _DROPPED
        caps = (self.max_train, self.max_validation, self.max_test)
        if isinstance(data, Graded):  # so that a cap keeps a rare target beside a common one
            labels = np.sign(data.targets - np.median(data.targets)).astype(np.int64)
        train, validation, test = (
            _subset(order[places[order] == place], labels, cap) for place, cap in enumerate(caps)
        )
        has_copies = same.max() + 1 < len(same)
        division = Division(train, validation, test, overlaps, same if has_copies else None)
        self._refuse_too_few(data, division)
        if isinstance(data, Graded):
            _refuse_constant(data, division)
        return division

    def divide_classes(self, count: int) -> Division:
        """Whole classes in each split, so that test classes are novel."""
        parts = np.split(self._order(count), _cuts(self._shares(), count))
        for name, part in zip(NAMES, parts, strict=True):
            if len(part) < 2:
                raise InputError(
                    f"{count} classes leave {len(part)} for {name}, and each split needs 2; "
                    "raise that share or add classes",
                    "splits",
                )
        return Division(np.sort(parts[0]), np.sort(parts[1]), np.sort(parts[2]))

    def _shares(self) -> NDArray[np.float64]:
        return np.array([self.train, self.validation, self.test])

    def _order(self, count: int) -> Rows:
        # NumPy keeps RandomState's stream fixed across releases, and Generator's not.
        return np.random.RandomState(self.split_seed).permutation(count)

    def _draw(
        self,
        data: Dataset,
        labels: Codes,
        order: Rows,
        places: Codes,
        drawn: list[int],
        same: Codes,
        piloted: Mask,
    ) -> Codes:
        """Share the training rows among the `drawn` splits. Copies follow the first of them."""
        shares = self._shares()[drawn]
        if len(drawn) < 3:
            shares /= shares.sum()
        places, pool = places.copy(), order[places[order] == _TRAIN]
        leaders, barred = pool[firsts(same[pool])], piloted & (_TEST in drawn)
        if data.groups is None:
            for members in _by_class(pool[pool == leaders], labels):
                cuts = _cuts(shares, len(members)).clip(min=int(len(drawn) < 3))
                sizes = np.diff([0, *cuts.clip(max=len(members)), len(members)])
                if barred[members].any():
                    members = _clear_of_test(members, barred, sizes[-1])
                places[members] = np.repeat(drawn, sizes)
            if barred.any():  # a class has too few others to fill its share of test
                places[pool[barred[pool] & (places[pool] == _TEST)]] = drawn[-2]
            places[pool] = places[leaders]
        else:
            dealt = _deal(data.groups[pool], labels[pool], shares, barred[pool])
            places[pool] = np.array(drawn)[dealt]
            places[pool[places[pool] != places[leaders]]] = _DROPPED  # it cannot leave its group
        # Beside splits that the data assigns, a rare class may stay in train alone.
        for place in drawn if len(drawn) == 3 else ():
            if len(absent := np.setdiff1d(labels[pool], labels[places == place])):
                problem = _too_small(data, pool[labels[pool] == absent[0]], NAMES[place])
                raise InputError(problem + self._other_causes(data, NAMES[place]), "splits")
        return places

    def _separate(self, places: Codes, same: Codes) -> tuple[Codes, int]:
        first, last = np.full(len(same), _TEST), np.full(len(same), _TRAIN)
        np.minimum.at(first, same, places)
        np.maximum.at(last, same, places)
        kept = {"drop_earlier": last[same], "drop_later": first[same], "keep": places}
        return np.where(places == kept[self.overlap], places, _DROPPED), int((first < last).sum())

    def _refuse_too_few(self, data: Dataset, division: Division) -> None:
        once = f" once the {division.overlaps} that are in two splits are dropped"
        once = once if division.overlaps and self.overlap != "keep" else ""
        for name, least in zip(NAMES, (1, 1, 2), strict=True):
            if (count := len(division[name])) < least:
                raise InputError(
                    f"{name} needs at least {least} of the examples and has {count}{once}; "
                    f"raise that share or add examples{self._other_causes(data, name)}",
                    "splits",
                )
        if not isinstance(data, Labelled):
            return
        if self.max_train is not None and self.max_train < len(data.classes):
            problem = f"there are {len(data.classes)} classes, and each needs a training example"
            raise InputError(f"{problem}; raise this", "splits", "max_train")
        if len(absent := np.setdiff1d(data.labels, data.labels[division.train])):
            problem = f"class {data.classes[absent[0]]!r} has no training example{once}"
            fix = f"add some, or remove the class{self._other_causes(data, 'train')}"
            raise InputError(f"{problem}; {fix}", "splits")

    def _other_causes(self, data: Dataset, split: SplitName) -> str:
        causes = ""
        if split == "test" and self.piloted:
            scored = _count(len(self.piloted.split()), "example")
            causes += f". Test cannot take the {scored} that a pilot scored, so add new ones"
        if self.copies == "together" and (distinct := identities(data).max() + 1) < size(data):
            causes += (
                f". Copies count as one, and only {distinct} of the {size(data)} examples differ; "
                "if they are equal by chance, set `copies: apart`"
            ) + " and `overlap: keep`" * (not is_numeric(data))
        return causes


def _refuse_constant(data: Graded, division: Division) -> None:
    for name in NAMES:
        if not np.ptp(targets := data.targets[division[name]]):
            raise InputError(
                f"the target is always {targets[0]:g} in {name}, which has "
                f"{_count(len(targets), 'example')}; give that split targets that differ",
                "splits",
            )


def _cuts(shares: NDArray[np.float64], count: int) -> Rows:
    return np.rint(np.cumsum(shares[:-1]) * count).astype(np.intp)


def _by_class(rows: Rows, labels: Codes) -> list[Rows]:
    """The rows of each class, in the order given."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)


def _clear_of_test(rows: Rows, barred: Mask, tested: int) -> Rows:
    """The barred rows just before the last `tested` others, so that validation takes them first."""
    free = rows[~barred[rows]]
    return np.insert(free, max(0, len(free) - tested), rows[barred[rows]])


def _deal(groups: Codes, labels: Codes, shares: NDArray[np.float64], barred: Mask) -> Codes:
    """Each group in turn goes whole to the split that is least full of its classes.

    Barred groups go first, and to the split before the last.
    """
    places = np.zeros(len(groups), np.int64)
    held = np.zeros((len(shares), labels.max(initial=0) + 1))
    totals = np.bincount(labels)
    each = _by_class(np.arange(len(groups)), groups) if len(groups) else []
    for members in sorted(each, key=lambda rows: (not barred[rows[0]], rows[0])):
        own = labels[members]
        fullness = (held[:, own] / totals[own] ** 2).sum(1) / shares
        places[members] = place = len(shares) - 2 if barred[members[0]] else int(fullness.argmin())
        np.add.at(held[place], own, 1)
    return places


def _subset(rows: Rows, labels: Codes, cap: int | None) -> Rows:
    """The first `cap` of shuffled rows, once classes take turns in proportion to their sizes."""
    if cap is None or cap >= len(rows):
        return np.sort(rows)
    turn = np.zeros(len(labels))
    for members in _by_class(rows, labels):
        turn[members] = np.arange(len(members)) / len(members)
    return np.sort(rows[np.argsort(turn[rows], kind="stable")[:cap]])


def _too_small(data: Dataset, members: Rows, split: SplitName) -> str:
    owner = "the data"
    if isinstance(data, Labelled):
        owner = f"class {data.classes[data.labels[members[0]]]!r}"
    amount = _count(len(members), "example" if data.assigned is None else "training example")
    if data.groups is not None:
        amount += f" in {_count(len(np.unique(data.groups[members])), 'group')}"
    return f"{owner} has {amount}, which leaves none for {split}; add more, or raise that share"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
