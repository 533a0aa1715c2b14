"""The graph's answers against brute force, on seeded random graphs."""

from itertools import chain, combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest
import xarray as xr

from causalgrid import Dag

SEEDS = range(150)


def random_dag(seed, most=7):
    rng = np.random.default_rng(seed)
    nodes = [f"V{n}" for n in range(rng.integers(3, most + 1))]
    pairs, density = list(combinations(nodes, 2)), rng.uniform(0.25, 0.6)
    lines = [f"{a} -> {b}" for a, b in pairs if rng.random() < density]
    lines += [f"{a} <-> {b}" for a, b in pairs if rng.random() < 0.13]
    x, y = (
        nodes[n] for n in sorted(rng.choice(len(nodes), 2, replace=False))[:: 1 if seed % 9 else -1]
    )
    marks = [
        n + " [latent]" * (n not in (x, y) and rng.random() < 0.2)
        for n in rng.permutation(nodes).tolist()
    ]
    return Dag.parse("\n".join(marks + lines)), x, y


def expanded(dag):
    graph = nx.DiGraph(dag.edges)
    graph.add_nodes_from(dag.nodes)
    graph.add_edges_from((f"{a}~{b}", node) for a, b in dag.confounded for node in (a, b))
    return graph


def subsets(items):
    items = sorted(items)
    return map(set, chain.from_iterable(combinations(items, n) for n in range(len(items) + 1)))


def minimal(sets):
    sets = list(sets)
    return sorted(sorted(one) for one in sets if not any(other < one for other in sets))


def open_paths(graph, a, b, given):
    for path in nx.all_simple_paths(graph.to_undirected(), a, b):
        for before, node, after in zip(path, path[1:], path[2:], strict=False):
            is_collider = graph.has_edge(before, node) and graph.has_edge(after, node)
            if not ({node} | nx.descendants(graph, node)) & given if is_collider else node in given:
                break
        else:
            yield path


def is_causal(graph, path):
    return all(graph.has_edge(*step) for step in pairwise(path))


def valid_sets(dag, x, y):
    graph = expanded(dag)
    on_paths = {node for path in nx.all_simple_paths(graph, x, y) for node in path[1:]}
    forbidden = on_paths.union(*(nx.descendants(graph, node) for node in on_paths))
    for given in subsets(set(dag.observed) - {x, y} - forbidden):
        if all(is_causal(graph, path) for path in open_paths(graph, x, y, given)):
            yield given


def test_separation_and_adjustment_sets():
    kinds = set()
    for dag, x, y in map(random_dag, SEEDS):
        graph, others = expanded(dag), set(dag.observed) - {x, y}
        valid = list(valid_sets(dag, x, y))
        assert sorted(map(sorted, dag.adjustment_sets(x, y))) == minimal(valid)
        assert dag.optimal_adjustment_set(x, y) in (valid or [None])
        direct = [
            given
            for given in subsets(others - nx.descendants(graph, y))
            if all(
                path == [x, y] and graph.has_edge(x, y) for path in open_paths(graph, x, y, given)
            )
        ]
        assert sorted(map(sorted, dag.adjustment_sets(x, y, "direct"))) == minimal(direct)
        for given in subsets(others):
            assert dag.d_separated(x, y, given) == nx.is_d_separator(graph, x, y, given)
        assert (dag.open_path(x, y) is None) == (set() in valid)
        kinds.add(len(minimal(valid)))
    assert {0, 1, 2} <= kinds


def test_the_optimal_set_has_the_least_variance_of_all_valid_ones():
    def variance(given):
        precision = np.linalg.inv(covariance[np.ix_(*[[at[n] for n in (x, y, *given)]] * 2)])
        of_dose = np.linalg.inv(covariance[np.ix_(*[[at[n] for n in (x, *given)]] * 2)])[0, 0]
        return of_dose / precision[1, 1]

    for seed in SEEDS:
        dag, x, y = random_dag(seed)
        dag = Dag.parse("\n".join([*dag.nodes, *(f"{a} -> {b}" for a, b in dag.edges)]))
        graph, at = expanded(dag), {node: n for n, node in enumerate(dag.nodes)}
        if nx.has_path(graph, x, y):
            slopes = nx.to_numpy_array(graph, dag.nodes).T * np.random.default_rng(seed).normal(
                size=(len(at),) * 2
            )
            reach = np.linalg.inv(np.eye(len(at)) - slopes)
            covariance = reach @ reach.T
            best = min(map(variance, valid_sets(dag, x, y)))
            assert variance(dag.optimal_adjustment_set(x, y)) == pytest.approx(best)


def test_instruments_front_doors_and_independencies():
    conditional = doors = 0
    for dag, x, y in (random_dag(seed, 6) for seed in range(400)):
        graph, others = expanded(dag), set(dag.observed) - {x, y}
        if not nx.has_path(graph, x, y):
            continue
        cut, earlier = graph.copy(), others - nx.descendants(graph, x)
        cut.remove_edges_from([(x, path[1]) for path in nx.all_simple_paths(graph, x, y)])

        def works(z, given, graph=graph, cut=cut, x=x, y=y):
            return nx.is_d_separator(cut, z, y, given) and not nx.is_d_separator(graph, z, x, given)

        found = dag.instruments(x, y)
        assert all(works(str(z), set(z.given)) for z in found)
        ancestral = {
            z: (earlier - {z}) & (nx.ancestors(graph, y) | nx.ancestors(graph, z)) for z in earlier
        }
        assert set(found) == {z for z in earlier if any(works(z, w) for w in subsets(ancestral[z]))}
        conditional += any(z.given for z in found)

        def is_front_door(nodes, graph=graph, x=x, y=y):
            from_x, from_them = graph.copy(), graph.copy()
            from_x.remove_edges_from(graph.out_edges(x))
            from_them.remove_edges_from(graph.out_edges(nodes))
            return (
                all(nodes & set(path) for path in nx.all_simple_paths(graph, x, y))
                and nx.is_d_separator(from_x, x, nodes, set())
                and nx.is_d_separator(from_them, nodes, y, {x})
            )

        expected = minimal(filter(is_front_door, subsets(others)))
        assert sorted(map(sorted, dag.front_door_sets(x, y))) == expected
        doors += bool(expected)

        claims = dag.independencies()
        assert all(nx.is_d_separator(graph, c.first, c.second, set(c.given)) for c in claims)
        separable = [
            (a, b)
            for a, b in combinations(dag.observed, 2)
            if any(nx.is_d_separator(graph, a, b, w) for w in subsets(set(dag.observed) - {a, b}))
        ]
        assert [(claim.first, claim.second) for claim in claims] == separable
    assert min(conditional, doors) >= 5


def assert_formula_is_right(dag, x, y, seed):
    """On a random model of 0/1 variables, against the truncated product."""
    graph, rng, tables = expanded(dag), np.random.default_rng(seed), {}
    for node in graph:
        dims = [*graph.pred[node], node]
        tables[node] = xr.DataArray(rng.dirichlet([1, 1], [2] * (len(dims) - 1)), dims=dims)
    joint = xr.dot(*tables.values(), dim=[n for n in graph if n not in dag.observed], optimize=True)
    flat = [xr.DataArray([1, 1], dims=name) for name in x]
    rest = (table for node, table in tables.items() if node not in x)
    truth = xr.dot(*rest, *flat, dim=[n for n in graph if n not in (*x, *y)], optimize=True)
    value = dag.identify(x, y).estimand.evaluate(joint)
    assert set(value.dims) <= {*x, *y}
    assert float(abs(value - truth).max()) < 1e-10


def test_every_formula_is_the_interventional_distribution_and_every_hedge_is_one():
    beyond_adjustment = hedges = 0
    for seed in range(500):
        dag, x, y = random_dag(seed)
        xs, ys, spare = [x], [y], [n for n in dag.observed if n not in (x, y)]
        (xs if seed % 2 else ys).extend(spare[:1] * (seed % 5 == 0))
        if found := dag.identify(xs, ys):
            assert_formula_is_right(dag, xs, ys, seed)
            beyond_adjustment += not dag.adjustment_sets(xs, ys)
            continue
        hedges, graph, hedge = hedges + 1, expanded(dag), found.hedge
        assert found.estimand is None
        assert not dag.adjustment_sets(xs, ys)
        assert hedge.smaller < hedge.larger
        assert hedge.larger & set(xs)
        assert not hedge.smaller & set(xs)
        hidden = set(graph) - set(dag.observed)
        for nodes in (hedge.larger, hedge.smaller):
            causes = {n: nx.ancestors(graph.subgraph(hidden | {n}), n) for n in nodes}
            joined = nx.Graph(
                (a, b) for a, b in product(nodes, nodes) if a == b or causes[a] & causes[b]
            )
            assert nx.is_connected(joined)
        inside, free = graph.subgraph(hidden | hedge.larger), graph.subgraph(set(graph) - set(xs))
        assert all(any(nx.has_path(inside, n, s) for s in hedge.smaller) for n in hedge.larger)
        assert all(any(nx.has_path(free, n, end) for end in ys) for n in hedge.smaller)
    assert min(beyond_adjustment, hedges) >= 20


def test_the_bow_the_front_door_and_the_napkin():
    assert not Dag.parse("X -> Y; X <-> Y").identify("X", "Y").identified
    door = Dag.parse("X -> M -> Y; X <-> Y")
    assert str(door.identify("X", "Y").estimand) == "Σ_{M} P(M | X) [Σ_{X'} P(X') P(Y | X', M)]"
    napkin = Dag.parse("W -> Z -> X -> Y; W <-> X; W <-> Y")
    assert napkin.adjustment_sets("X", "Y") == []
    for dag in (door, napkin):
        assert_formula_is_right(dag, ["X"], ["Y"], 0)


def test_a_list_of_billions_of_sets_is_capped_and_says_so():
    dag = Dag.parse("X -> Y " + " ".join(f"X <- A{n} <- B{n} -> C{n} -> Y" for n in range(33)))
    with pytest.warns(UserWarning, match="capped at 200"):
        sets = dag.adjustment_sets("X", "Y")
    assert (len(sets), sets.is_capped, {len(one) for one in sets}) == (200, True, {33})
    assert dag.optimal_adjustment_set("X", "Y") == {f"C{n}" for n in range(33)}
    assert not Dag.parse("X <- A -> B -> Y").adjustment_sets("X", "Y", limit=2).is_capped
