"""A trained model: its card, its weights, and the folder that holds both."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F

from ovsgt.core.errors import InputError
from ovsgt.core.params import Count, Natural, Positive, params, parse
from ovsgt.detection.features import unpack, unpacked_width
from ovsgt.graphs.batch import Batch
from ovsgt.graphs.structure import GraphParams
from ovsgt.model import geometry
from ovsgt.model.namer import Namer
from ovsgt.model.transformer import GraphTransformer, Inputs, ModelParams
from ovsgt.runtime import files

FORMAT_VERSION = 2
CARD, WEIGHTS, DETECTOR = "model.json", "model.safetensors", "detector"


@params
class Card:
    """All that is not a tensor."""

    model: ModelParams
    graph: GraphParams
    detector: dict[str, Any]
    text: dict[str, Any]
    text_width: Count
    names: list[str]  # Those of the training split.
    predicates: list[str]  # Those that training saw.
    held_out: list[str]
    triples: Count  # How many distinct ones training saw.
    knows_photos: bool
    context_rounds: Natural
    has_relatedness: bool
    temperature: Positive
    focal_temperature: Positive
    precision: str


class Network(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        text, width, seen = card.text_width, card.model.width, len(card.predicates)
        visual, rich = unpacked_width(len(card.detector["classes"])), card.model.rich_geometry
        self.transformer = GraphTransformer(
            card.model, text_width=text, visual_width=visual, eigenvectors=card.graph.eigenvectors
        )
        self.namer = Namer(len(card.names), visual, text, card.context_rounds)
        self.names = nn.Buffer(torch.zeros(len(card.names), text))
        self.predicates = nn.Buffer(torch.zeros(seen, text))
        # What training adds to the predicates' embeddings: Table 4's "fine-tuned CLIP".
        self.tuning = nn.Parameter(torch.zeros_like(self.predicates), requires_grad=False)
        self.frequencies = nn.Buffer(torch.zeros(seen))
        self.triples = nn.Buffer(torch.zeros(card.triples, 4, dtype=torch.int32))  # For `Counts`.
        # The training means of `Inputs`, end to end: TDE's X* and Z*.
        position = geometry.position_width(card.graph.eigenvectors, rich)
        self._input_widths = [width, width, position, geometry.edge_width(rich)]
        self.input_means = nn.Buffer(torch.zeros(sum(self._input_widths)))

    @property
    def device(self) -> torch.device:
        return self.names.device

    def _centred(self, embeddings: Tensor, known: Tensor) -> Tensor:
        return F.normalize(embeddings - self.card.model.centre_text * known.mean(dim=0))

    def name_vectors(self, embeddings: Tensor) -> Tensor:
        """Text embeddings of any names [V, T] → the unit vectors that the networks use."""
        return self._centred(embeddings, self.names)

    def predicate_vectors(self, embeddings: Tensor) -> Tensor:
        """Text embeddings of any predicates [P, T] → the unit vectors p_k of Eq. 2."""
        return self._centred(embeddings, self.predicates)

    def seen_vectors(self) -> Tensor:
        """p_k [K, T] of the predicates that training saw."""
        return self.predicate_vectors(self.predicates + self.tuning)

    def prior(self) -> Tensor:
        """What frequency adds to each seen predicate's similarity [K]: τ log p(k), or 0."""
        shares = self.frequencies / self.frequencies.sum()
        return self.card.model.frequency_prior * self.card.temperature * shares.log()

    def inputs(self, batch: Batch, names: Tensor, labels: Tensor) -> Inputs:
        return self.transformer.inputs(batch, unpack(batch.features), names, labels)

    def mean_inputs(self, like: Inputs) -> Inputs:
        means = self.input_means.split(self._input_widths)
        return Inputs(*(mean.expand_as(part) for mean, part in zip(means, like, strict=True)))

    def name(self, batch: Batch, detected: bool) -> Tensor:
        """The probability [N, V] that each box is an object with each of `card.names`."""
        return self.namer(batch, self.name_vectors(self.names), detected)

    def save(self, folder: Path) -> None:
        with files.atomic(folder) as partial:
            card = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self.card)
            files.write_json(partial / CARD, card)
            (partial / WEIGHTS).write_bytes(save(self.state_dict()))
            # A detector that is not on the Hub travels with the model.
            for pattern in "*.json", "*.safetensors":
                for path in Path(self.card.detector["model"]).glob(pattern):
                    (partial / DETECTOR).mkdir(exist_ok=True)
                    shutil.copyfile(path, partial / DETECTOR / path.name)

    @staticmethod
    def load(folder: Path, device: torch.device) -> "Network":
        try:
            card = json.loads((folder / CARD).read_bytes())
            version = card.pop("format_version")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{folder}: model format version {version} is newer than this release reads "
                    f"({FORMAT_VERSION}); upgrade ovsgt"
                )
            network = Network(parse(Card, card, str(folder / CARD)))
            weights = load_file(folder / WEIGHTS)
            if version == 1:  # It also held two statistics that nothing reads any more.
                del weights["profile_mean"], weights["profile_covariance"]
            network.load_state_dict(weights)
        except InputError:
            raise
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            RuntimeError,
            SafetensorError,
        ) as error:
            raise InputError(
                f"{folder}: not a whole model ({str(error).splitlines()[0]}); "
                f"give a folder with the {CARD} and {WEIGHTS} that `train` wrote"
            ) from None
        return network.to(device).eval()
