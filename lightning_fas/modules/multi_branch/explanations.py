"""One row of an explanation for each branch."""

from torch import Tensor, nn

from data_modules.transforms.views import Batch
from lightning_fas.modules.multi_branch.network import MultiBranchNetwork
from lightning_fas.modules.probes import VIEW_TITLES, Probe, view_picture


def branch_probes(network: MultiBranchNetwork, batch: Batch) -> list[Probe]:
    output = network(batch)
    views = batch | {"depth": output.depth}
    return [
        Probe(
            VIEW_TITLES[name],
            views[name],
            view_picture(name, views[name][0]),
            _OneBranch(network, name, output.vectors),
        )
        for name in network.branches
    ]


class _OneBranch(nn.Module):
    """Runs one branch, and fuses its vector with those that the others gave."""

    def __init__(self, network: MultiBranchNetwork, name: str, vectors: Batch) -> None:
        super().__init__()
        self.name, self.vectors = name, vectors
        self.branch, self.fusion, self.head = network.branches[name], network.fusion, network.head

    def forward(self, views: Tensor) -> Tensor:
        vectors = {name: vector.expand(len(views), -1) for name, vector in self.vectors.items()}
        return self.head(self.fusion(vectors | {self.name: self.branch(views)})).squeeze(1)
