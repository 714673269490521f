"""A user's own names, order and colours for tasks and methods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from marl.core.errors import MarlError
from marl.results.curves import title
from marl.results.groups import Group, Grouping
from marl.results.published import Published
from marl.results.sheets import read_sheet
from marl.results.tables import listed


@dataclass(frozen=True)
class Labels:
    by_name: dict[str, str] = field(default_factory=dict)  # in the user's order
    colours: dict[str, str] = field(default_factory=dict)  # by label

    @staticmethod
    def read(path: Path) -> "Labels":
        labels = Labels()
        for place, row in read_sheet(path, ("name",), ("label", "colour")):
            name, label, colour = row["name"], row["label"] or row["name"], row["colour"]
            if name in labels.by_name:
                raise MarlError(f"{place} names {name!r} again.")
            labels.by_name[name] = label
            if colour and labels.colours.setdefault(label, colour) != colour:
                raise MarlError(f"{place} gives {label!r} a second colour.")
        return labels

    def of(self, name: str) -> str:
        return self.by_name.get(name, name)

    def of_metric(self, metric: str) -> str:
        return self.by_name.get(metric, title(metric))

    def ordered(self, labels: Iterable[str]) -> list[str]:
        """Each once: the user's first, and then the others as they came."""
        present = dict.fromkeys(labels)
        return list({label: None for label in self.by_name.values() if label in present} | present)

    def apply(
        self, grouping: Grouping, published: Sequence[Published], metric: str
    ) -> list[Published]:
        """Renames the groups in place, and returns ``published`` on the renamed tasks.

        A published method keeps its name: a label such as "MAPPO (ours)" is not true of it.
        """
        own = {group.method.casefold(): self.of(group.method) for group in grouping.groups}
        everything: list[Group | Published] = [*grouping.groups, *published]
        methods = [one.method for one in everything]
        names = [*(one.task for one in everything), *methods, metric]
        if unused := [name for name in self.by_name if name not in names]:
            grouping.notes.append(
                f"The labels for {listed(unused)} are not used: the names are {listed(names, 40)}."
            )
        if unused := [name for name in self.colours if name not in map(self.of, methods)]:
            grouping.notes.append(f"The colours for {listed(unused)} belong to no method here.")

        taken: dict[tuple[str, str], str] = {}
        for group in grouping.groups:
            was = f"{group.method!r} on {group.task!r}"
            group.task, group.method = self.of(group.task), self.of(group.method)
            if (other := taken.setdefault((group.task, group.method), was)) != was:
                raise MarlError(
                    f"The labels give {other} and {was} the same name. "
                    "To pool their runs, use --ignore."
                )
        return [
            p._replace(
                task=self.of(p.task), drawn_as=own.get(p.method.casefold(), self.of(p.method))
            )
            for p in published
        ]
