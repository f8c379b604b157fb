"""The Semantic Graph Transformer (§3.5)."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from ovsgt.core.params import Count, Natural, params
from ovsgt.graphs.batch import Batch
from ovsgt.model import geometry
from ovsgt.model.unimp import UniMP, gather
from ovsgt.runtime.device import autocast


@params
class ModelParams:
    width: Count
    layers: Natural
    heads: Count
    dropout: Annotated[float, Field(ge=0, lt=1)]
    rich_geometry: bool
    centre_text: bool
    frequency_prior: bool
    head: Literal["linear", "mlp"]
    edge_features: tuple[geometry.EdgeFeatureName, ...] = ()

    @property
    def edges(self) -> tuple[str, ...]:
        """The names of all edge features."""
        return (geometry.RICH if self.rich_geometry else geometry.PAPER) + self.edge_features

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads {self.heads}")
        return self


class Inputs(NamedTuple):
    """What the transformer reads. In TDE's terms (§3.6), the first two are X and the rest is Z."""

    names: Tensor  # [N, D] projected text embeddings
    visual: Tensor  # [N, D] projected visual features; 0 without a photo
    position: Tensor  # [N, ·] Eq. 6
    edges: Tensor  # [E, ·] §3.3.1, step 3


class PairLinear(nn.Module):
    """A linear map of [x_i ⊕ x_j ⊕ e_ij]. The nodes' parts are mapped once a node, not an edge."""

    def __init__(self, node_width: int, edge_width: int, out_width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * node_width + edge_width, out_width)
        self.widths = [node_width, node_width, edge_width]

    def forward(self, x: Tensor, e: Tensor, subjects: Tensor, objects: Tensor) -> Tensor:
        on_subject, on_object, on_edge = self.linear.weight.split(self.widths, dim=1)
        out = F.linear(e, on_edge)
        out += gather(F.linear(x, on_subject, self.linear.bias), subjects)
        out += gather(F.linear(x, on_object), objects)
        return out


class GraphTransformer(nn.Module):
    def __init__(
        self, params: ModelParams, *, text_width: int, visual_width: int, eigenvectors: int
    ) -> None:
        super().__init__()
        self.params = params
        width, rich = params.width, params.rich_geometry
        self.names = nn.Linear(text_width, width, bias=False)
        self.visual = nn.Linear(visual_width, width, bias=False)
        self.position = nn.Linear(geometry.position_width(eigenvectors, rich), width)
        self.normalise = nn.LayerNorm(width)
        self.nodes = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU())
        self.pairs = PairLinear(width, geometry.edge_width(params.edges), width)
        self.edges = nn.Sequential(nn.LayerNorm(width), nn.ReLU(inplace=True))
        self.layers = nn.ModuleList(UniMP(width, params.heads) for _ in range(params.layers))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(params.layers))
        self.dropout = nn.Dropout(params.dropout)
        self.fuse = PairLinear(width, width, width)
        self.project = nn.Linear(width, text_width, bias=False)
        self.related = nn.Linear(width, 1)
        nn.init.zeros_(self.visual.weight)  # So a model that never saw a photo ignores one.
        for weight in self.layers.parameters():
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)

    def inputs(self, batch: Batch, visual: Tensor, names: Tensor, labels: Tensor) -> Inputs:
        """Project visual features [F, ·], and the embeddings [V, T] that `labels` [N] point at."""
        seen = self.visual(visual)
        return Inputs(
            names=gather(self.names(names * names.shape[1] ** 0.5), labels),
            visual=seen.new_zeros(labels.shape[0], seen.shape[1]).index_copy(
                0, batch.feature_rows, seen
            ),
            position=geometry.position(batch, self.params.rich_geometry),
            edges=geometry.edge_features(batch, self.params.edges),
        )

    def forward(
        self, inputs: Inputs, subjects: Tensor, objects: Tensor, wanted: Tensor | None = None
    ) -> Tensor:
        """The fused edges [E, D], or the `wanted` ones: a map of [h_i ⊕ h_j ⊕ e_ij] (Eq. 7)."""
        x = self.dropout(
            self.normalise(inputs.names + inputs.visual + self.position(inputs.position))
        )
        h = self.dropout(self.nodes(x))
        e = self.edges(self.pairs(x, inputs.edges, subjects, objects))
        for layer, norm in zip(self.layers, self.norms, strict=True):
            h = h + self.dropout(norm(layer(h, (objects, subjects), e)).relu())
        if wanted is not None:
            e, subjects, objects = (gather(rows, wanted) for rows in (e, subjects, objects))
        fused = self.fuse(h, e, subjects, objects)
        return (fused.relu_() if self.params.head == "mlp" else fused).float()

    def cosines(self, fused: Tensor, predicates: Tensor) -> Tensor:
        """cos(r_ij, p_k) [E, P] for unit vectors p [P, T], in fp32 (Eq. 2 before its τ).

        r = W z (§3.5.5) is as wide as the text and is never formed: r · p = z · Wᵀp, and
        ‖r‖² = zᵀ WᵀW z.
        """
        with autocast("fp32", fused.device):
            weight = self.project.weight
            squares = (fused @ (weight.T @ weight) * fused).sum(dim=1, keepdim=True)
            return fused @ (predicates @ weight).T * squares.clamp(min=1e-12).rsqrt()

    def relatedness(self, fused: Tensor) -> Tensor:
        """The logit [E] that a pair is related at all, in fp32."""
        with autocast("fp32", fused.device):
            return self.related(fused)[:, 0]
