"""Words that share credit, chances that are calibrated, and phrases that lie by their opposites."""

import importlib.util
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from ovsgt.core.grammar import is_negated, is_passive, is_place
from ovsgt.core.scenes import TEST
from ovsgt.decoding.credit import SYNONYM, Evidence, Fitted, Heirs, Judge, Weights, usage
from ovsgt.decoding.names import Names
from ovsgt.decoding.params import DecodingParams
from ovsgt.decoding.repeats import is_first
from ovsgt.decoding.scores import EdgeScores, PredicateScorer
from ovsgt.evaluation import truth
from ovsgt.evaluation.calibration import Sample, calibrate, with_synonyms
from ovsgt.evaluation.fitting import Cases, fit
from ovsgt.graphs.ranking import Ranking
from ovsgt.prediction.samples import read_split
from tests.helpers import SHARED, batch_of, needs_shared, random_embeddings, read_lines, small_demo
from tests.test_model import scene

TRUTH = DecodingParams(truth=True)


def table(network, phrases, embeddings, params):
    """The scores [6, 6, P] of a scene's pairs."""
    boxes, features, labels = scene(network, 0, 6)
    batch, scorer = (
        batch_of([boxes], features),
        PredicateScorer(network, phrases, embeddings, params),
    )
    edges = EdgeScores(scorer, batch, network.name_vectors(network.names), torch.tensor(labels))
    scores = torch.zeros(6, 6, len(phrases))
    with torch.no_grad():
        scores[batch.subjects, batch.objects] = edges.of(torch.arange(30)).exp()
    return scores


def test_a_word_that_is_not_offered_leaves_its_probability_to_the_nearest_or_to_none():
    cosines = torch.tensor([[1, 0.96], [0.1, 0.97], [0.3, 0.2]])
    inherited = Heirs(cosines)(torch.tensor([[0.5, 0.3, 0.2]]))
    assert inherited[0].tolist() == pytest.approx([0.5, 0.3], abs=0.01)


@pytest.mark.parametrize("params", [DecodingParams(), TRUTH])
def test_a_new_twin_scores_as_its_trained_word_does(network, params):
    word, embedding = network.card.predicates[0], network.predicates[:1]
    own = table(network, [word], embedding[:0], params)
    torch.testing.assert_close(
        table(network, ["twin"], embedding, params), own, rtol=0.01, atol=1e-6
    )
    assert own.max() > 0.01


def test_a_rare_word_is_judged_by_the_commoner_ones_as_a_new_word_is(network):
    network, phrases = deepcopy(network), network.card.predicates
    network.frequencies[0] = 1e-5 * network.frequencies.sum()
    plain = replace(TRUTH, frequency_share=0, predicates=Fitted(new=Weights(blend=0.1, bias=-1)))
    scores = table(network, [phrases[0], "twin"], network.predicates[:1], plain)
    torch.testing.assert_close(scores[..., 0], scores[..., 1])
    judged = PredicateScorer(network, phrases, network.names[:0], plain).judged
    assert judged.diag().tolist() == pytest.approx([-1] + [1] * (len(phrases) - 1))
    assert scores.max() > 0.001


def test_crowded_embeddings_make_no_synonyms_in_a_model_that_reads_them_uncentred(network):
    network = deepcopy(network)
    network.card = replace(network.card, model=replace(network.card.model, centre_text=False))
    for embeddings in network.names, network.predicates, network.centres:
        embeddings += 1  # Every cosine is now above 0.9.
    card, none = network.card, network.names[:0]
    names = Names.of(network, [], none, card.names, Fitted())
    for cosines in names.cosines, PredicateScorer(network, card.predicates, none, TRUTH).cosines:
        assert torch.equal(cosines > SYNONYM, torch.eye(len(cosines), dtype=torch.bool))


def test_a_chance_does_not_depend_on_the_other_phrases(network):
    phrases = [*network.card.predicates, "nonsense"]
    embeddings = torch.tensor(random_embeddings(phrases[-1:]))
    together = table(network, phrases, embeddings, TRUTH)
    torch.testing.assert_close(
        together[..., :1], table(network, phrases[:1], embeddings[:0], TRUTH)
    )
    assert together[..., -1].max() < together[..., :-1].max() / 5


@pytest.mark.parametrize("params", [DecodingParams(), TRUTH])
def test_a_passive_is_the_reversed_pair_and_a_negation_gets_no_credit(network, params):
    twin = network.predicates[:1]
    active, passive, negated = (
        table(network, [phrase], twin, params)[..., 0] for phrase in ("a", "ridden by", "not a")
    )
    torch.testing.assert_close(passive, active.T)
    assert not torch.allclose(active, active.T, atol=0.01) and negated.max() < 1e-9


def test_a_converse_adds_the_turned_pair_s_probability(network):
    network = deepcopy(network)
    phrases = ["behind", "in front of", "near", *"abcdefghij"][: len(network.predicates)]
    network.card, none = replace(network.card, predicates=phrases), network.names[:0]
    plain = table(network, phrases, none, DecodingParams())
    expected = plain.clone()
    expected[..., :3] += plain[..., [1, 0, 2]].transpose(0, 1) / 2
    found = table(network, phrases, none, DecodingParams(converse_weight=0.5))
    torch.testing.assert_close(found, expected)


def test_the_forms_of_phrases():
    phrases = ["ridden by", "is being pulled by", "held up by", "worn by", "chased by"]
    assert all(map(is_passive, phrases))
    assert not any(map(is_passive, ["by", "parked by", "standing by", "near by", "covered in"]))
    assert all(map(is_negated, ["not wearing", "isn’t on", "has no", "without", "lacking"]))
    assert not any(map(is_negated, ["noticing", "knotted to", "north of", "with"]))
    assert all(map(is_place, ["on", "lying in", "sits at", "parked on", "on the top of", "inside"]))
    assert not any(map(is_place, ["talking on", "looking at", "in front of", "sat on by", "has"]))


def test_the_fit_recovers_the_weights_that_made_the_truth():
    torch.manual_seed(0)
    words, cosines = ["a", "b", "c"], torch.eye(3)
    trained, gate = (3 * torch.randn(4000, 3)).softmax(dim=1), torch.rand(4000, 1).log()
    name, photo, named = 0.2 * torch.randn(3, 4000, 3)
    parts = {"named": 3 * named[:, :1], "rival": -torch.rand(4000, 1), "usage": torch.rand(4000, 3)}
    evidence = Evidence.of(trained, gate, name=name, photo=photo, **parts)
    weights = Weights(credit=0.6, photo=1.5, bias=0.5, usage=0.5, rival=1.2, named=0.8)
    made = Fitted(known=weights, offsets={"c": 1})
    chances = Judge.of(cosines, words, made)(evidence).sigmoid()
    fitted = fit(Cases(evidence, chances.bernoulli(), torch.ones(4000, 3)), cosines, words)
    found = Judge.of(cosines, words, fitted)(evidence).sigmoid()
    assert (found - chances).abs().mean() < 0.02
    assert fitted.known[-3:] == pytest.approx(weights[-3:], abs=0.2)
    assert fitted.known.photo == pytest.approx(1.5, abs=0.2) and fitted.written < 0.7


def test_predicates_share_a_usage_as_far_as_they_take_the_same_objects():
    """Holding, carrying and riding, and a hidden twin of the first, by bags and horses."""
    objects = torch.tensor([[90.0, 10], [5, 0], [0, 40], [9, 1]])
    shared = usage(objects, torch.tensor([[1.0], [0], [0], [-1]]))
    assert shared[:, 0].tolist() == pytest.approx([1, 0.9, 0.1, 0], abs=1e-4)


def test_only_a_namesake_by_the_same_object_is_a_rival(network):
    boxes, features, _ = scene(network, 0, 6)
    batch, labels = batch_of([boxes], features), torch.tensor([0, 0, 1, 2, 3, 3])
    scorer = PredicateScorer(network, network.card.predicates, network.names[:0], TRUTH)
    with torch.no_grad():
        scores = EdgeScores(scorer, batch, network.name_vectors(network.names), labels)
        evidence = scores.evidence(torch.arange(30))
    gates, rivals = torch.full([2, 6, 6], -torch.inf)
    gates[batch.subjects, batch.objects] = evidence.gate[:, 0]
    rivals[batch.subjects, batch.objects] = evidence.rival[:, 0]
    torch.testing.assert_close(rivals[:2, 2:], gates[:2, 2:] - gates[:2, 2:].amax(dim=0))
    assert rivals[:2, 2:].min() < -0.01 and not rivals[2:4, :2].any() and rivals[0, 1] == 0


def test_a_rare_synonym_does_not_take_the_place_of_the_word_that_annotators_write():
    torch.manual_seed(0)
    words = ["man", "guy", "men", "dog"]
    cosines = torch.eye(4)
    cosines[0, 1:3] = cosines[1:3, 0] = 0.93
    trained = (torch.randn(4000, 4) + torch.tensor([3, -2, -2, 3])).softmax(dim=1)
    evidence = Evidence.of(trained, torch.zeros(4000, 1))
    asked = [0, 1, 3]  # The rarest takes no part.
    written = torch.eye(4)[trained.multinomial(1)[:, 0]][:, asked]
    cases = with_synonyms(Cases(evidence, written, torch.ones(4000, 3)), cosines[:, asked])
    judge = Judge.of(cosines, words, fit(cases, cosines[:, asked], words))
    assert (judge(evidence).argmax(dim=1) == trained.argmax(dim=1)).float().mean() > 0.95


def test_calibration_makes_the_scores_add_up_to_the_relations_and_forgets_held_out_words(workspace):
    network, _ = workspace.train({"train.holdout": ["under"]})
    dataset, images = workspace.dataset, np.arange(len(workspace.dataset.annotations))
    data, nodes = dataset.annotations, dataset.nodes(images)

    def calibrated(scenes):
        samples = [Sample(scenes, nodes, dataset.nodes(dataset.detected(images)))]
        return calibrate(network, samples, TRUTH, *[lambda _: network.names[:0]] * 2)

    params = calibrated(data)
    scorer = PredicateScorer(network, network.card.predicates, network.names[:0], params)
    batch, names = nodes.batch(), network.name_vectors(network.names)
    with torch.no_grad():
        scores = EdgeScores(scorer, batch, names, torch.from_numpy(data.labels).long())
        total = scores.of(torch.arange(len(batch.subjects))).exp().sum()
    trained = data.relations[:, 1] != data.predicates.index("under")
    assert total == pytest.approx(trained.sum(), rel=0.15)
    assert params.names != Fitted() and "under" not in params.predicates.offsets


@needs_shared
def test_the_figures_of_truth_are_the_reference_s(tmp_path):
    spec = importlib.util.spec_from_file_location("actions", SHARED / "metric-cases/actions.py")
    spec.loader.exec_module(reference := importlib.util.module_from_spec(spec))
    data = read_split(small_demo(tmp_path, sizes=(2, 2, 30)), TEST)
    reference.PHRASES, random = data.predicates, np.random.default_rng(0)
    tables = [random.random((6, 6, len(data.predicates))).round(1) for _ in range(len(data))]
    cases = truth.cases([data.take(np.array([n])) for n in range(len(data))], tables)
    expected = reference.figures(read_lines(tmp_path / "test.jsonl"), tables)
    assert truth.figures(cases) == pytest.approx(expected)


def test_a_relation_that_repeats_a_likelier_one_is_dropped():
    """Two people, two hats, a bench and a lawn. Predicate 0 is exclusive, and 1 is a place."""
    relations = [[0, 0, 2], [2, 1, 0], [1, 0, 2], [0, 0, 3], [1, 0, 3], [0, 1, 4], [1, 1, 4]]
    relations += [[0, 1, 5], [4, 1, 5]]
    ranking = Ranking(np.array([0, 9]), np.array(relations), np.linspace(1, 0, 9))
    labels, exclusive = np.array([0, 0, 1, 1, 2, 3]), np.array([True, False])
    kept = is_first(ranking, labels, np.array([0, 6]), exclusive, [False, True])
    assert np.flatnonzero(kept).tolist() == [0, 4, 5, 6, 8]


def test_a_rare_name_gets_the_credit_of_its_kin_only_where_the_photo_shows_it():
    judge = Judge.of(torch.tensor([[0.5], [1]]), ["man", "worker"], Fitted(typical=0.3))
    trained, photo = torch.tensor([[0.9, 0.01]] * 2), torch.tensor([[0.45], [0.1]])
    evidence = Evidence.of(trained, torch.zeros(2, 1), photo=photo, kin=trained[:, :1])
    assert judge(evidence).sigmoid()[:, 0].tolist() == pytest.approx([0.9, 0.01], abs=0.003)
