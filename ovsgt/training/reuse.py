"""Sharing a trained namer between runs that differ only in how they learn relations."""

from dataclasses import dataclass, fields
from pathlib import Path

import joblib
import numpy as np
import torch

from ovsgt.graphs.dataset import GraphDataset
from ovsgt.model.network import Network
from ovsgt.runtime.cache import Cache
from ovsgt.runtime.code import logic_digest
from ovsgt.runtime.device import resolve
from ovsgt.runtime.distributed import Distributed
from ovsgt.training.examples import ExampleParams
from ovsgt.training.namer import NamingParams, fit_namer


@dataclass(frozen=True)
class Namers:
    cache: Cache
    data: str  # A digest of the annotations, the detections, their features and their graphs.

    def _key(
        self,
        network: Network,
        validation: np.ndarray,
        params: NamingParams,
        train: ExampleParams,
        dist: Distributed,
    ) -> str:
        """Of all that `fit_namer` reads, the untrained weights and the random state included."""
        loop = [getattr(train, f.name) for f in fields(ExampleParams) if f.name != "epochs"]
        names = network.name_vectors(network.names)
        tensors = torch.get_rng_state(), names, *network.namer.state_dict().values()
        machine = dist.world_size, dist.device.type, resolve(train.precision, dist.device)
        code = logic_digest(NamingParams.__module__), str(torch.__version__)
        settings = repr([self.data, params, loop, network.card.text_columns, machine, code])
        return joblib.hash([settings, validation, *(t.cpu().numpy() for t in tensors)])

    def fit(
        self,
        network: Network,
        dataset: GraphDataset,
        validation: np.ndarray,
        params: NamingParams,
        train: ExampleParams,
        dist: Distributed,
        scratch: Path,
    ) -> None:
        """`fit_namer`, unless an earlier run has stored what it would give."""
        namer, key = network.namer, self._key(network, validation, params, train, dist)
        if stored := dist.gather(self.cache.get(key) if dist.is_main else None)[0]:
            namer.load_state_dict({name: torch.from_numpy(w) for name, w in stored.items()})
            if dist.is_main:
                print("Took the namer from an earlier run")
        else:
            fit_namer(network, dataset, validation, params, train, dist, scratch)
            if dist.is_main:
                self.cache.put(key, {n: w.cpu().numpy() for n, w in namer.state_dict().items()})
        namer.eval()
