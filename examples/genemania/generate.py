"""Writes invented networks in the layout of GeneMANIA's downloads.

The same arguments give the same files. As in the real data, a few networks hold most
of the edges, co-expression outweighs the other kinds, hub genes have many times the
partners of the typical gene, and a file lists a pair at most once.
"""

import argparse
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Each kind's share of the files, and the relative size of its typical file.
KINDS = {
    "Co-expression": (0.40, 10.0),
    "Co-localization": (0.02, 3.0),
    "Genetic Interactions": (0.04, 4.0),
    "Pathway": (0.03, 0.5),
    "Physical Interactions": (0.42, 0.3),
    "Predicted": (0.07, 0.5),
    "Shared protein domains": (0.02, 5.0),
}
BYTES_PER_EDGE = len("ENSG00000000000\tENSG00000000000\t1.0E-2\n")
# Edges take runs of weights from one pool: drawing each would double the time.
WEIGHT_POOL = 100_000


@dataclass(frozen=True)
class Network:
    kind: str
    name: str
    size: float

    @property
    def file_name(self) -> str:
        return f"{self.kind.replace(' ', '_')}.{self.name}.txt"


def invent_networks(rng: random.Random, count: int) -> list[Network]:
    kinds = rng.choices(list(KINDS), [share for share, _ in KINDS.values()], k=count)
    return [
        Network(
            kind,
            f"Study{number}-{rng.randint(2001, 2020)}",
            KINDS[kind][1] * rng.lognormvariate(0, 1),
        )
        for number, kind in enumerate(kinds, 1)
    ]


def invent_weight(rng: random.Random) -> str:
    """A weight of at most 1, spelled like 1.2E-2."""
    digits, exponent = f"{min(1.0, rng.lognormvariate(-4.5, 1)):.1E}".split("E")
    return f"{digits}E{int(exponent)}"


def invent_edges(
    rng: random.Random, genes: list[str], weights: list[str], count: int
) -> Iterator[str]:
    """Yields about `count` lines, those of one gene at a time.

    The earlier a gene is in `genes`, the more partners it has. Its partners all come
    after it, so no pair can occur twice.
    """
    shares = [rank**-0.7 for rank in range(1, len(genes))]
    scale = count / sum(shares)
    for rank, share in enumerate(shares):
        later = range(rank + 1, len(genes))
        degree = min(math.floor(share * scale + rng.random()), len(later))
        if degree == 0:
            continue
        start = rng.randrange(len(weights) - degree)
        partners = zip(rng.sample(later, degree), weights[start : start + degree])
        gene = genes[rank]
        yield "".join([f"{gene}\t{genes[to]}\t{weight}\n" for to, weight in partners])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dir", type=Path, help="the folder to write, made if need be")
    parser.add_argument("--megabytes", type=float, default=100, help="rough total size")
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--networks", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.megabytes <= 0 or options.genes < 2 or options.networks < 1:
        parser.error("it takes a size above 0, two genes and one network")

    rng = random.Random(options.seed)
    numbers = rng.sample(range(15 * options.genes), options.genes)
    genes = [f"ENSG{number:011}" for number in numbers]
    weights = [invent_weight(rng) for _ in range(WEIGHT_POOL + options.genes)]
    networks = invent_networks(rng, options.networks)
    edges = options.megabytes * 1e6 / BYTES_PER_EDGE
    total_size = sum(network.size for network in networks)

    options.dir.mkdir(parents=True, exist_ok=True)
    with (options.dir / "networks.txt").open("w") as index:
        index.write("File_Name\tNetwork_Group_Name\tNetwork_Name\tSource\tPubmed_ID\n")
        for network in networks:
            index.write(
                f"{network.file_name}\t{network.kind}\t{network.name}\tinvented\t\n"
            )
            count = math.ceil(edges * network.size / total_size)
            with (options.dir / network.file_name).open("w") as file:
                file.write("Gene_A\tGene_B\tWeight\n")
                file.writelines(invent_edges(rng, genes, weights, count))


if __name__ == "__main__":
    main()
