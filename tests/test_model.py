import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from benchmarks.pyg import TransformerConv
from ovsgt.core.errors import InputError
from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.evaluation.run import EvaluateParams
from ovsgt.model import geometry
from ovsgt.model.folder import load_network
from ovsgt.model.transformer import PairLinear
from ovsgt.model.unimp import UniMP
from tests.helpers import CPU, batch_of, random_boxes, random_embeddings, same_weights, section

seeds = st.integers(0, 999)


@given(seeds, st.integers(1, 12), st.integers(0, 40), st.sampled_from([1, 10]))
def test_the_layer_equals_transformer_conv_in_values_and_gradients(seed, nodes, edges, scale):
    torch.manual_seed(seed)
    ours, theirs = UniMP(16, 4), TransformerConv(16, 4, 4, beta=True, edge_dim=16)
    theirs.load_state_dict(ours.state_dict())
    x, e = (
        torch.randn(nodes, 16).mul(scale).requires_grad_(),
        torch.randn(edges, 16).requires_grad_(),
    )
    index, probe = torch.randint(nodes, (2, edges)), torch.randn(nodes, 16)
    results = []
    for layer, out in (ours, ours(x, tuple(index), e)), (theirs, theirs(x, index, e)):
        results.append([out, *torch.autograd.grad(out, [x, e, *layer.parameters()], probe)])
    torch.testing.assert_close(*results, atol=2e-5 * scale**2, rtol=1e-3)


def test_fusion_is_a_linear_map_of_equation_7():
    fuse, h, e = PairLinear(4, 3, 5), torch.randn(6, 4), torch.randn(9, 3)
    i, j = torch.randint(6, (2, 9))
    torch.testing.assert_close(fuse(h, e, i, j), fuse.linear(torch.cat([h[i], h[j], e], dim=1)))


def test_cosines_are_equation_2(network):
    fused, p = torch.randn(7, 16), network.seen_vectors()
    expected = F.cosine_similarity(network.transformer.project(fused)[:, None], p[None], dim=-1)
    torch.testing.assert_close(network.transformer.cosines(fused, p), expected)


def test_geometry_worked_by_hand():
    batch = batch_of([np.array([[0, 0, 40, 20], [20, 0, 60, 40]], dtype=np.float32)])
    expected = torch.tensor([[0.2, -0.2, -0.1], [0.2, 0.2, 0.1]])  # IoU: 400 / (800 + 1600 - 400)
    torch.testing.assert_close(geometry.edge_features(batch, geometry.PAPER), expected)
    root = 0.5**0.5
    expected = torch.tensor([[root, root, 0, 0, 0, 0.2, 0.1], [root, -root, 0, 0, 0, 0.4, 0.2]])
    torch.testing.assert_close(geometry.position(batch, rich=False), expected, atol=1e-3, rtol=0)


def scene(network, seed, count):
    random = np.random.default_rng(seed)
    features = random.integers(0, 256, (count, 1024 + 91), dtype=np.uint8)
    return random_boxes(random, count), features, random.integers(len(network.names), size=count)


@torch.no_grad()
def scores(network, scenes, predicates=None, **changes):
    """A dict from (subject, object) to log scores; and the namer's output."""
    boxes, features, labels = zip(*scenes, strict=True)
    batch = batch_of(boxes, np.concatenate(features), k=3)
    predicates = predicates or network.card.predicates
    params = section(EvaluateParams, "evaluate", **changes)
    new = [word not in network.card.predicates for word in predicates]
    scorer = PredicateScorer(
        network, predicates, torch.tensor(random_embeddings(predicates))[new], params
    )
    edges = EdgeScores(
        scorer, batch, network.name_vectors(network.names), torch.tensor(np.concatenate(labels))
    )
    table = edges.of(torch.arange(len(batch.subjects)))
    torch.testing.assert_close(edges.best(), table.amax(dim=1))
    assert (edges.best() <= edges.ceiling() + 1e-5).all()
    pairs = zip(batch.subjects.tolist(), batch.objects.tolist(), strict=True)
    return dict(zip(pairs, table, strict=True)), network.name(batch, detected=True)


@torch.no_grad()
def test_wanted_edges_are_fused_as_among_all(network):
    boxes, features, labels = scene(network, 0, 6)
    batch, wanted = batch_of([boxes], features, k=3), torch.tensor([7, 0, 3])
    inputs = network.inputs(batch, network.name_vectors(network.names), torch.tensor(labels))
    ends = batch.subjects, batch.objects
    torch.testing.assert_close(
        network.transformer(inputs, *ends, wanted), network.transformer(inputs, *ends)[wanted]
    )


@given(seeds, st.integers(1, 12), st.booleans())
def test_permuting_nodes_permutes_outputs(network, seed, count, tde):
    parts, order = scene(network, seed, count), np.random.default_rng(seed).permutation(count)
    plain, named = scores(network, [parts], tde=tde)
    permuted, permuted_names = scores(network, [[part[order] for part in parts]], tde=tde)
    moved = {(order[i], order[j]): row for (i, j), row in permuted.items()}
    torch.testing.assert_close(moved, plain, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(permuted_names, named[order], atol=1e-4, rtol=1e-4)


@given(seeds, st.integers(0, 9), st.lists(st.integers(0, 20), min_size=1, max_size=3))
def test_an_image_does_not_depend_on_its_batch(network, seed, count, others):
    words = [*network.card.predicates, "feeding"]
    first = scene(network, seed, count)
    alone, named = scores(network, [first], words)
    together, all_named = scores(network, [first, *(scene(network, n, n) for n in others)], words)
    torch.testing.assert_close(
        {pair: together[pair] for pair in alone}, alone, atol=1e-4, rtol=1e-4
    )
    torch.testing.assert_close(all_named[:count], named, atol=1e-4, rtol=1e-4)


@given(seeds, st.integers(2, 9))
def test_swapping_subject_and_object_changes_the_embedding(network, seed, count):
    table, _ = scores(network, [scene(network, seed, count)])
    assert all((row - table[j, i]).abs().max() > 1e-3 for (i, j), row in table.items())


def test_tde_is_the_formula_of_section_3_6_measured_from_a_blank_scene(workspace):
    network, _ = workspace.train({"loss.relatedness": 0, "model.frequency_prior": False})
    boxes, features, labels = parts = scene(network, 0, 4)
    batch = batch_of([boxes], features, k=3)
    real = network.inputs(batch, network.name_vectors(network.names), torch.tensor(labels))
    mean = network.mean_inputs(real)
    assert 0.3 < mean.position[0, 5] < 0.7  # The mean centre of mirrored boxes.

    def logits(x, z):
        inputs = z._replace(names=x.names, visual=x.visual)
        fused = network.transformer(inputs, batch.subjects, batch.objects)
        return network.transformer.cosines(fused, network.seen_vectors()) / 0.1

    def y(x, z):
        return logits(x, z) - logits(mean, mean)

    found, _ = scores(network, [parts], tde=True, balance=0, frequency_share=0)
    effect = y(real, real) - y(mean, real) + y(mean, mean)
    expected = effect.log_softmax(dim=1) + logits(real, real).sigmoid().sum(1, True).log()
    torch.testing.assert_close(torch.stack(list(found.values())), expected)


def test_tde_s_means_are_those_of_graphs_with_their_photo(workspace):
    network, _ = workspace.train({"train.hide_features": 0.9, "train.chosen_graphs": False})
    dataset, images = workspace.dataset, workspace.dataset.annotations.split(0)
    batch = dataset.nodes(np.concatenate([images, dataset.detected(images)])).batch()
    inputs = network.inputs(batch, network.names, torch.zeros(len(batch.boxes), dtype=torch.long))
    assert inputs.visual.abs().mean() > 1e-3
    torch.testing.assert_close(network.mean_inputs(inputs).visual[0], inputs.visual.mean(dim=0))


def test_a_new_word_gets_an_ordinary_word_s_prior(network):
    """A twin of each seen word: with a prior of 0, every twin would beat its word."""
    boxes, features, labels = scene(network, 0, 4)
    seen, names = network.seen_vectors(), network.name_vectors(network.names)
    log_p, _ = network(batch_of([boxes], features), names, torch.tensor(labels), seen.repeat(2, 1))
    words, twins = log_p.chunk(2, dim=1)
    assert (words - twins).mean().item() == pytest.approx(0, abs=1e-4)
    assert (words > twins)[:, network.frequencies.argmax()].all()


def test_the_network_exports_for_graphs_of_any_size(network):
    def arguments(count):
        boxes, features, labels = scene(network, count, count)
        names = network.name_vectors(network.names)
        return batch_of([boxes], features, k=3), names, torch.tensor(labels), network.seen_vectors()

    example, shapes = arguments(7), torch.export.ShapesCollection()
    for tensor in *example[0][1:], example[2]:
        shapes[tensor] = {0: torch.export.Dim.AUTO}
    program = torch.export.export(network, example, dynamic_shapes=shapes).module()
    torch.testing.assert_close(program(*arguments(12)), network(*arguments(12)))

    def naming(batch, names, *_):
        return batch, network.visual(batch.features), names, True

    example, shapes = naming(*example), torch.export.ShapesCollection()
    for tensor in *example[0][1:], example[1]:
        shapes[tensor] = {0: torch.export.Dim.AUTO}
    program = torch.export.export(network.namer, example, dynamic_shapes=shapes).module()
    larger = naming(*arguments(12))
    torch.testing.assert_close(program(*larger), network.namer(*larger))


def test_balance_multiplies_a_score_by_the_rarity_of_its_predicate(network):
    parts = scene(network, 0, 2)
    plain, balanced = (scores(network, [parts], balance=b)[0][0, 1] for b in (0, 0.5))
    shares = network.frequencies / network.frequencies.sum()
    ratio = (balanced - plain).exp()
    expected = 1 + 0.5 / (len(shares) * shares) ** 0.75
    torch.testing.assert_close(ratio / ratio[0], expected / expected[0])


def test_a_model_folder_opens_whole(workspace, network, tmp_path):
    workspace.save(network, tmp_path / "model")
    loaded = load_network(tmp_path / "model", CPU.device)
    assert loaded.card.training["params"]["loss"]["triplet"] == 0.5
    assert replace(loaded.card, training=None) == replace(network.card, training=None)
    assert same_weights(loaded, network)


def test_a_newer_or_broken_model_folder_is_refused(workspace, network, tmp_path):
    workspace.save(network, folder := tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="not a whole model"):
        load_network(folder, CPU.device)
    (folder / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version 99 is newer"):
        load_network(folder, CPU.device)
