import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovsgt.graphs.matching import match, name_similarity
from ovsgt.graphs.structure import laplacian_eigenvectors
from tests.helpers import batch_of, random_boxes


def dots(*xs):
    return np.array([[x, 50, x, 50] for x in xs], dtype=np.float32).reshape(-1, 4)


def pairs(batch):
    return list(zip(batch.subjects.tolist(), batch.objects.tolist(), strict=True))


def test_nearest_neighbours_are_joined_both_ways():
    batch = batch_of([dots(0, 10, 30, 90)], k=1, overlap=0)
    assert pairs(batch) == [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)]


def test_no_pruning_joins_all_pairs_within_each_image():
    assert pairs(batch_of([dots(0, 9), dots(5), dots(), dots(1, 2)], k=None)) == [
        (0, 1),
        (1, 0),
        (3, 4),
        (4, 3),
    ]


def test_overlap_brings_a_containing_box_nearer():
    boxes = np.array(
        [[0, 0, 4, 4], [6, 0, 10, 4], [6, 0, 11, 4], [0, 0, 5, 90], [0, 9, 5, 90]], "f"
    )
    assert (0, 3) not in pairs(batch_of([boxes], k=1, overlap=0))
    assert (0, 3) in pairs(batch_of([boxes], k=1, overlap=1))


@given(st.integers(0, 99), st.integers(2, 30), st.integers(1, 8))
def test_pruning_agrees_with_a_sort(seed, count, k):
    boxes = random_boxes(np.random.default_rng(seed), count)
    centres = (boxes[:, :2] + boxes[:, 2:]).tolist()
    expected = set()
    for i, centre in enumerate(centres):
        for j in sorted(range(count), key=lambda j: math.dist(centre, centres[j]))[1 : k + 1]:
            expected |= {(i, j), (j, i)}
    assert pairs(batch_of([boxes], k=k, overlap=0)) == sorted(expected)


def test_eigenvectors_of_three_points_worked_by_hand():
    # At 0, 1 and 2, A has rows (0, 1/2, 1/3), (1/2, 0, 1/2), (1/3, 1/2, 0): degrees 5/6, 1, 5/6.
    # The eigenvalues of L_norm are 0, 1.4 and 1.6.
    distance = np.array([[[0, 1, 2], [1, 0, 1], [2, 1, 0]]], dtype=np.float32)
    expected = np.sqrt([[5 / 16, 6 / 16, 5 / 16], [1 / 2, 0, 1 / 2], [3 / 16, 10 / 16, 3 / 16]])
    expected *= [[1, 1, 1], [1, 1, -1], [-1, 1, -1]]
    np.testing.assert_allclose(laplacian_eigenvectors(distance, 5)[0].T, expected, atol=1e-5)


@pytest.mark.parametrize("count", [6, 35, 100])
def test_eigenvectors_agree_with_networkx(count):
    boxes = random_boxes(np.random.default_rng(count), count)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 200
    graph = nx.complete_graph(count)
    for i, j in graph.edges:
        graph[i][j]["weight"] = 1 / (1 + math.dist(centres[i], centres[j]))
    expected = np.linalg.eigh(nx.normalized_laplacian_matrix(graph).toarray())[1][:, :5]
    found = batch_of([boxes]).eigenvectors.numpy()
    np.testing.assert_allclose(np.abs((found * expected).sum(axis=0)), 1, atol=2e-3)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 7])
def test_small_graphs_and_equal_centres_are_finite_and_padded(count):
    vectors = batch_of([dots(*[5] * count)]).eigenvectors.numpy()
    assert vectors.shape == (count, 5)
    expected = [1] * min(count, 5) + [0] * (5 - count)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), expected, atol=2e-3)


@given(
    st.lists(st.tuples(*[st.integers(0, 3)] * 4), min_size=1, max_size=9, unique=True), st.randoms()
)
def test_permuting_boxes_permutes_the_graph_even_with_ties(corners, random):
    boxes = np.array([(x, y, x + 9 * w, y + 9 * h) for x, y, w, h in corners], dtype=np.float32)
    order = random.sample(range(len(boxes)), len(boxes))
    plain, permuted = batch_of([boxes], k=2), batch_of([boxes[order]], k=2)
    assert permuted.eigenvectors.equal(plain.eigenvectors[order])
    assert sorted((order[i], order[j]) for i, j in pairs(permuted)) == pairs(plain)


def test_matching_weighs_overlap_against_names():
    true = np.array([[0, 0, 9, 9]])
    detected = np.array([[0, 0, 9, 9], [0, 0, 9, 5]])  # IoU 1 and 0.6
    similarity = name_similarity(["cat", "dog"], ["dog"])
    assert similarity.tolist() == [[0], [1]]
    assert match(detected, true, similarity, 0.7, 0.5).tolist() == [-1, 0]  # 0.70 < 0.42 + 0.3
    assert match(detected, true, similarity, 0.75, 0.5).tolist() == [0, -1]  # 0.75 > 0.45 + 0.25
    assert match(detected, true, similarity, 0.7, 0.65).tolist() == [-1, -1]


def test_matching_is_optimal_where_greedy_is_not():
    true = np.array([[0, 0, 99, 9], [20, 0, 119, 9]])
    detected = np.array([[8, 0, 107, 9], [0, 0, 79, 9]])
    assert match(detected, true, np.zeros((2, 2)), 1, 0.5).tolist() == [1, 0]
